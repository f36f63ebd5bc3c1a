// What the functions of HIP and CUDA share: their export, their errors and their handles.
#pragma once

#include "error.h"
#include "lock.h"
#include "rules.h"
#include "streams.h"

#define EXPORT extern "C" [[gnu::visibility("default")]]

namespace pk::standin {

struct dim3 {
  operator std::array<u32, 3>() const { return {x, y, z}; }
  u32 x, y, z;
};

// The major version of a library that the program was linked against, or 0 if it was not.
int needed_version(std::string_view library);
// That of HIP. A CUDA program gets the newest, whose rules are the nearest to CUDA's.
int linked_version();

// Programs print and compare these, so they are the vendor's own words.
struct ErrorText {
  int number;
  const char *name, *description;
};

template <std::size_t N> const ErrorText* text_in(const ErrorText (&all)[N], int error) {
  for (const ErrorText& text : all)
    if (text.number == error) return &text;
  return nullptr;
}

// The calling thread's last error, and the result of its last call.
Error& last_error();
Error& last_result();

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

constexpr std::uintptr_t kLegacyStream = 1, kPerThreadStream = 2;

// `in_hip` is HIP's error for a stream that does not exist. CUDA has one for all its calls.
Stream& stream_of(const void* handle, Error in_hip = Error::kContextIsDestroyed);
// What a handle means to a call whose name ends in `_spt`, `_ptsz` or `_ptds`: null is the thread's
// default stream.
void* per_thread(void* handle = nullptr);

}  // namespace pk::standin
