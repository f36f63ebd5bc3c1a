// Streams and events.
#include "allocations.h"
#include "hip/api.h"

namespace pk::standin::hip {
namespace {

constexpr std::uintptr_t kLegacyStream = 1, kPerThreadStream = 2;
constexpr unsigned kNonBlocking = 1;

struct HostEvent {
  unsigned flags;
  std::shared_ptr<Completion> recorded;

  Completions awaited() const { return recorded ? Completions{recorded} : Completions{}; }
};

std::map<const void*, std::unique_ptr<HostEvent>>& events() {
  static auto& all = *new std::map<const void*, std::unique_ptr<HostEvent>>;
  return all;
}

HostEvent& event_of(const void* handle) {
  const auto entry = events().find(handle);
  require(entry != events().end(), Error::kInvalidHandle);
  return *entry->second;
}

}  // namespace

Stream& stream_of(const void* handle) {
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  if (number <= kLegacyStream) return null_stream(current_device());
  if (number == kPerThreadStream) return per_thread_stream(current_device());
  Stream* const stream = find_stream(handle);
  require(stream, Error::kInvalidHandle);
  return *stream;
}

EXPORT Error hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return call([&] {
    require(stream && flags <= kNonBlocking);
    *stream = &create_stream(current_device(), flags != kNonBlocking);
  });
}

EXPORT Error hipStreamCreate(void** stream) { return hipStreamCreateWithFlags(stream, 0); }

EXPORT Error hipStreamDestroy(void* stream) {
  return call([&] {
    require(find_stream(stream), Error::kInvalidHandle);
    destroy_stream(stream_of(stream));
  });
}

EXPORT Error hipStreamSynchronize(void* stream) {
  return call([&] { synchronize(unfinished(stream_of(stream))); });
}

EXPORT Error hipStreamQuery(void* stream) {
  return call([&] { require(query(unfinished(stream_of(stream))), Error::kNotReady); });
}

EXPORT Error hipStreamWaitEvent(void* stream, void* event, unsigned) {
  return call([&] { enqueue(stream_of(stream), nullptr, event_of(event).awaited()); });
}

EXPORT Error hipStreamAddCallback(void* stream, void (*callback)(void*, Error, void*), void* data,
                                  unsigned flags) {
  return call([&] {
    require(callback && !flags);
    enqueue(stream_of(stream),
            std::make_unique<HostCall>([=] { callback(stream, Error::kSuccess, data); }));
  });
}

EXPORT Error hipDeviceSynchronize() {
  return call([] { synchronize(unfinished(current_device())); });
}

EXPORT Error hipEventCreateWithFlags(void** event, unsigned flags) {
  return call([&] {
    auto made = std::make_unique<HostEvent>(HostEvent{flags, nullptr});
    give(event, made.get());
    events()[*event] = std::move(made);
  });
}

EXPORT Error hipEventCreate(void** event) { return hipEventCreateWithFlags(event, 0); }

EXPORT Error hipEventDestroy(void* event) {
  return call([&] { require(events().erase(event), Error::kInvalidHandle); });
}

EXPORT Error hipEventRecord(void* event, void* stream) {
  return call([&] {
    event_of(event);
    const auto recorded = enqueue(stream_of(stream), nullptr);
    event_of(event).recorded = recorded;
  });
}

EXPORT Error hipEventSynchronize(void* event) {
  return call([&] { synchronize(event_of(event).awaited()); });
}

EXPORT Error hipEventQuery(void* event) {
  return call([&] { require(query(event_of(event).awaited()), Error::kNotReady); });
}

}  // namespace pk::standin::hip
