// What the functions of HIP's API share: their export, their errors and their handles.
#pragma once

#include <new>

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

// Updates the thread's last error as that version does, and returns `error`.
Error finish_call(Error error);

// Runs the body of a function of the API, which fails by throwing an Error.
template <class F> Error call(F body) {
  Lock lock;
  try {
    body();
  } catch (Error error) {
    return finish_call(error);
  } catch (const std::bad_alloc&) {
    return finish_call(Error::kOutOfMemory);
  }
  return finish_call(Error::kSuccess);
}

// Stores a result through a pointer that the caller gave.
template <class T, class U> void give(T* to, U value) {
  require(to);
  *to = (T)value;
}

Stream& stream_of(const void* handle);

}  // namespace pk::standin::hip
