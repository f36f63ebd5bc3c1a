// CUDA's `vprintf` and `__assertfail`. Each makes a message in the form that machine/printf.py
// reads: the format and then its arguments, each padded to 8 bytes.
#include <string_view>

#include "ops/access.h"

namespace pk {
namespace {

class Message {
 public:
  Message(Wave& wave, const Instr& instr, int lane) : wave(wave), instr(instr), lane(lane) {}

  u64 pointer(std::size_t operand) const {
    wave.require_defined(instr, instr.ins[operand], lane_bit(lane), "address");
    return wave.registers.value<u64>(instr.ins[operand])[lane];
  }

  std::string text_at(u64 address) const {
    if (!address) return "(null)";
    const std::string_view bytes = rest_of_region(address);
    const std::size_t length = bytes.find('\0');
    if (length == bytes.npos) report_overrun(address + bytes.size(), address);
    return std::string(bytes.substr(0, length));
  }

  void add(u64 number) { data.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void add(const std::string& text) { data.append(text).append(8 - text.size() % 8, '\0'); }

  // Adds what `format` takes from the buffer at `address`, and returns how many values that is.
  u32 add_arguments(const std::string& format, u64 address) {
    buffer = rest_of_region(address);
    for (std::size_t at = 0; (at = format.find('%', at)) != format.npos; ++at) {
      const std::size_t end = format.find_first_not_of("-+ #0123456789.*hljztL", at + 1);
      if (end == format.npos) break;
      add_conversion(format.substr(at, end - at), format[end]);
      at = end;
    }
    return taken;
  }

  std::string data;

 private:
  void add_conversion(const std::string& layout, char letter) {
    std::size_t precision = layout.npos;
    for (std::size_t at = 1; at < layout.size(); ++at) {
      const bool is_precision = layout[at - 1] == '.';
      if (layout[at] == '*') {
        const i32 given = i32(take(4));
        add(given);
        if (is_precision && given >= 0) precision = given;
      } else if (is_precision) {
        precision = std::strtoul(&layout[at], nullptr, 10);
      }
    }
    const auto is_among = [=](std::string_view all) { return all.find(letter) != all.npos; };
    if (letter == 's') {
      // With a precision, the string needs no terminator.
      const u64 address = take(8);
      const std::string_view bytes = rest_of_region(address);
      add(precision <= bytes.size()
              ? std::string(bytes.substr(0, std::min(precision, bytes.find('\0'))))
              : text_at(address));
    } else if (is_among("pfFeEgGaA")) {
      add(take(8));
    } else if (is_among("diuoxXc")) {
      add(take(layout.find_first_of("ljzt") == layout.npos ? 4 : 8));
    }
  }

  // Each argument is aligned to its own size. One that was not passed is 0, as it is with HIP.
  u64 take(std::size_t size) {
    u64 value = 0;
    used = (used + size - 1) / size * size;
    if (used < buffer.size()) buffer.copy(reinterpret_cast<char*>(&value), size, used);
    used += size;
    ++taken;
    return value;
  }

  std::string_view rest_of_region(u64 address) const {
    const auto [region, base] = find_region<Space::kGlobal>(wave, address);
    if (!region || address - base >= region->size) return {};
    const u64 start = region->space == Space::kPrivate ? lane * region->size : 0;
    const std::string_view all(reinterpret_cast<const char*>(&region->data[start]), region->size);
    return all.substr(address - base);
  }

  void report_overrun(u64 address, u64 start) const {
    const auto [region, base] = find_region<Space::kGlobal>(wave, start);
    const Spot spot = region ? Spot{region->space, region->label, i64(address - base), region->size}
                             : Spot{Space::kNowhere, 0, i64(address), 0};
    wave.run.report({"out-of-bounds", "range", {{"read", wave.place(instr, lane)}}, spot, 1});
  }

  Wave& wave;
  const Instr& instr;
  const int lane;
  std::string_view buffer;
  std::size_t used = 0;
  u32 taken = 0;
};

// Prints the format at `a` with the arguments at `b`. Gives their number, or -1 with no format.
void print(Wave& wave, const Instr& instr) {
  wave.run.require_order();
  each_lane(wave.active, [&](int lane) {
    Message message(wave, instr, lane);
    u32& result = wave.registers.value(instr.d)[lane] = ~0u;
    if (!message.pointer(0)) return;
    const std::string format = message.text_at(message.pointer(0));
    message.add(format);
    result = message.add_arguments(format, message.pointer(1));
    wave.run.launch.on_print(message.data, false);
  });
  wave.registers.undefined[instr.d] &= ~wave.active;
}

// `ins` holds the assertion's text, its file, its line and its function.
void print_assertion(Wave& wave, const Instr& instr) {
  wave.run.require_order();
  const int lane = first_lane(wave.active);
  Message message(wave, instr, lane);
  message.add("%s:%u: %s: Assertion `%s` failed.\n");
  message.add(message.text_at(message.pointer(1)));
  message.add(wave.registers.value(instr.c)[lane]);
  message.add(message.text_at(message.pointer(3)));
  message.add(message.text_at(message.pointer(0)));
  wave.run.launch.on_print(message.data, true);
}

}  // namespace

void add_printing_handlers(Handlers& handlers) {
  handlers.insert({{"print", print}, {"print_assertion", print_assertion}});
}

}  // namespace pk
