#include "events.h"

#include "error.h"

namespace pk::standin {
namespace {

std::unordered_map<const void*, HostEvent>& events() {
  static auto& all = *new std::unordered_map<const void*, HostEvent>;
  return all;
}

}  // namespace

void* create_event(int device, bool is_timed) {
  static std::uintptr_t last = 0;
  void* const handle = reinterpret_cast<void*>(last += 16);
  events()[handle] = {device, is_timed, nullptr};
  return handle;
}

bool destroy_event(const void* handle) { return events().erase(handle); }

HostEvent& event_of(const void* handle) {
  const auto entry = events().find(handle);
  require(entry != events().end(), Error::kInvalidHandle);
  return entry->second;
}

void record_event(const void* handle, Stream& stream) {
  require(event_of(handle).device == stream.device, Error::kInvalidHandle);
  // Queueing may release the lock, so the event is looked up again.
  const auto recorded = enqueue(stream, nullptr);
  event_of(handle).recorded = recorded;
}

float milliseconds_between(const HostEvent& start, const HostEvent& stop) {
  const auto first = start.recorded, last = stop.recorded;
  require(first && last && start.is_timed && stop.is_timed && start.device == stop.device,
          Error::kInvalidHandle);
  require(query({first, last}), Error::kNotReady);
  return std::chrono::duration<float, std::milli>(last->time - first->time).count();
}

}  // namespace pk::standin
