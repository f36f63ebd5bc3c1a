#include "machine/hostcalls.h"

namespace pk {
namespace {

struct Header {
  u64 next, lanes;
  u32 service, is_ready;
};
// A descriptor holds begin and end flags, a count of words and the message's id.
struct Payload {
  u64 descriptor, words[7];
};

constexpr u64 kPackets = 64, kReadyStack = 32, kSignal = 64, kMailbox = 128, kHeaders = 256;
constexpr u64 kPayloads = kHeaders + kPackets * sizeof(Header);
constexpr u32 kPrintf = 2, kDeviceMemory = 3;

template <class T> void put(Region& buffer, u64 offset, const T& value) {
  buffer.write(offset, reinterpret_cast<const u8*>(&value), sizeof value);
}

// Writes during a launch, which a replay must be able to undo.
template <class T> void reply(Region& buffer, u64 offset, const T& value) {
  buffer.preserve(offset, sizeof value);
  put(buffer, offset, value);
}

}  // namespace

const u64 Hostcalls::kBufferBytes = kPayloads + kPackets * kLanes * sizeof(Payload);

Hostcalls::Hostcalls(Region& buffer, Python& python) : buffer(buffer), python(python) {
  // Packet 0 is unused, because a link of 0 marks the end of a stack.
  const u64 base = buffer.base, last = kPackets - 1;
  put(buffer, 0,
      std::array<u64, 6>{base + kHeaders, base + kPayloads, base + kSignal, last, 0, last});
  put(buffer, kSignal, std::array<u64, 3>{1, 0, base + kMailbox});
  for (u64 index = 1; index < kPackets; ++index)
    put(buffer, kHeaders + index * sizeof(Header), Header{index - 1, 0, 0, 0});
}

void Hostcalls::serve(const std::function<u64(int, u64)>& allocate) {
  u64 link = read_as<u64>(&buffer.data[kReadyStack]);
  reply(buffer, kReadyStack, u64{0});
  while (link) {
    const u64 index = link % kPackets, at = kHeaders + index * sizeof(Header);
    auto header = read_as<Header>(&buffer.data[at]);
    each_lane(header.lanes, [&](int lane) {
      const u64 payload = kPayloads + (index * kLanes + lane) * sizeof(Payload);
      if (header.service == kPrintf) return append(payload);
      const auto [freed, size] = read_as<std::array<u64, 2>>(&buffer.data[payload]);
      if (header.service != kDeviceMemory || freed)
        python.ask(list("unknown_hostcall", header.service));
      reply(buffer, payload, allocate(lane, size));
    });
    header.is_ready = 0;
    reply(buffer, at, header);
    link = header.next;
  }
}

// Adds one lane's payload to its message, and formats the message if it is complete.
void Hostcalls::append(u64 at) {
  const auto payload = read_as<Payload>(&buffer.data[at]);
  const bool begins = payload.descriptor & 1, ends = payload.descriptor & 2;
  const u64 id = begins ? messages.size() : payload.descriptor >> 8;
  if (begins) messages.emplace_back();
  std::string& message = messages.at(id);
  message.append(reinterpret_cast<const char*>(payload.words), 8 * (payload.descriptor >> 5 & 7));
  if (!ends) return reply(buffer, at, id << 8);
  // The first word chooses the stream.
  reply(buffer, at, print(std::string_view(message).substr(8), message[0] & 1));
  message = {};
}

u64 Hostcalls::print(std::string_view message, bool is_error) {
  const Value text = python.ask(list("format_printf", Value::bytes(message)));
  (is_error ? errors : output) += text.text();
  return text.text().size();
}

}  // namespace pk
