// What CUDA's functions share. Most check what only CUDA checks, and then call HIP's function.
#pragma once

#include "cuda/layouts.h"
#include "hip/calls.h"

namespace pk::standin::cuda {

using std::size_t;

// The major version of the CUDA that the program was linked against.
inline int version() {
  constexpr int kNewest = 13;
  static const int linked = needed_version("libcudart");
  return linked ? linked : kNewest;
}

// Makes the call `rest`, unless `checks` fails.
template <class Checks, class Rest> Error after(Checks checks, Rest rest) {
  const Error error = call(checks);
  return error == Error::kSuccess ? rest() : error;
}

// An argument of a function whose parameters differ between versions under one name.
struct Word {
  template <class T> operator T*() const { return reinterpret_cast<T*>(bits); }
  cudaMemLocation location() const { return {int(bits), int(bits >> 32)}; }

  u64 bits;
};

}  // namespace pk::standin::cuda

// Defines a call that takes a `stream`, and its form for `--default-stream per-thread`.
#define STREAM_FORMS(name, parameters, ...)            \
  EXPORT Error name parameters { return __VA_ARGS__; } \
  EXPORT Error name##_ptsz parameters {                \
    stream = per_thread(stream);                       \
    return __VA_ARGS__;                                \
  }
