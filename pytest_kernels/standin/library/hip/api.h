// What the functions of HIP's API share: their export, their errors and their handles.
#pragma once

#include "error.h"
#include "lock.h"
#include "streams.h"

#define EXPORT extern "C" [[gnu::visibility("default")]]

namespace pk::standin::hip {

struct dim3 {
  operator std::array<u32, 3>() const { return {x, y, z}; }
  u32 x, y, z;
};

// The major version of the HIP that the program was linked against.
int linked_version();

// Runs `run(body)` under the lock, and updates the thread's last error as that version does.
Error run_call(void (*run)(void*), void* body);

// Runs the body of a function of the API, which fails by throwing an Error.
template <class F> Error call(F body) {
  return run_call([](void* body) { (*static_cast<F*>(body))(); }, &body);
}

// Stores a result through a pointer that the caller gave.
template <class T, class U> void give(T* to, U value) {
  require(to);
  *to = (T)value;
}

Stream& stream_of(const void* handle, Error otherwise = Error::kContextIsDestroyed);
// What a handle means to a call whose name ends in `_spt`: null is the thread's default stream.
void* per_thread(void* handle = nullptr);

}  // namespace pk::standin::hip
