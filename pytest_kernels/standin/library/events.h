// Events, by the handles that a program holds. No handle is used twice.
#pragma once

#include "streams.h"

namespace pk::standin {

struct HostEvent {
  Completions awaited() const { return recorded ? Completions{recorded} : Completions{}; }

  int device;
  bool is_timed;
  std::shared_ptr<Completion> recorded;
};

void* create_event(int device, bool is_timed);
// Returns whether there was such an event.
bool destroy_event(const void* handle);
// These throw Error::kInvalidHandle.
HostEvent& event_of(const void* handle);
void record_event(const void* handle, Stream& stream);
// This is the time that the emulator took. It throws Error::kNotReady too.
float milliseconds_between(const HostEvent& start, const HostEvent& stop);

}  // namespace pk::standin
