// The atomics that HIP has and CUDA lacks. They are templates, so overload resolution prefers
// CUDA's own functions and the user's.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

namespace pytest_kernels {

// T is not deduced from an Operand<T>, so the pointer alone decides an atomic's type.
template <class T> using Operand = typename std::remove_cv<T>::type;
template <class T>
using Bits = typename std::conditional<
    sizeof(T) == 8, unsigned long long,
    typename std::conditional<sizeof(T) == 4, unsigned, unsigned short>::type>::type;
template <class T>
using Addend = typename std::conditional<std::is_integral<T>::value, Bits<T>, Operand<T>>::type;

template <class To, class From> __host__ __device__ __forceinline__ To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From), "NVIDIA has no atomic of this size");
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> __device__ Operand<T> swap_if(T* address, Operand<T> old, Operand<T> value) {
  return same_bits<Operand<T>>(
      ::atomicCAS((Bits<T>*)address, same_bits<Bits<T>>(old), same_bits<Bits<T>>(value)));
}

template <class T, class Change> __device__ Operand<T> update(T* address, Change change) {
  for (Operand<T> old = *(volatile T*)address;;) {
    Operand<T> found = swap_if(address, old, change(old));
    if (same_bits<Bits<T>>(found) == same_bits<Bits<T>>(old)) return old;
    old = found;
  }
}

// Gives a relaxed access a memory order, by placing fences before and after it.
class Ordered {
 public:
  __device__ Ordered(int order, int scope) : order_(order), scope_(scope) {
    fence_unless(order == __ATOMIC_ACQUIRE || order == __ATOMIC_CONSUME);
  }
  __device__ ~Ordered() { fence_unless(order_ == __ATOMIC_RELEASE); }

 private:
  __device__ void fence_unless(bool needless) const {
    if (needless || order_ == __ATOMIC_RELAXED) return;
    if (scope_ == __HIP_MEMORY_SCOPE_SYSTEM) {
      __threadfence_system();
    } else if (scope_ == __HIP_MEMORY_SCOPE_AGENT) {
      __threadfence();
    } else {
      __threadfence_block();
    }
  }

  int order_, scope_;
};

}  // namespace pytest_kernels

#define PYTEST_KERNELS_ATOMIC(name, ...)                 \
  template <class T>                                     \
  __device__ pytest_kernels::Operand<T> name(T* address, \
                                             pytest_kernels::Operand<T> value, ##__VA_ARGS__)
#define PYTEST_KERNELS_UPDATE(name, result)                                                \
  PYTEST_KERNELS_ATOMIC(name) {                                                            \
    return pytest_kernels::update(address,                                                 \
                                  [=](pytest_kernels::Operand<T> old) { return result; }); \
  }
#define PYTEST_KERNELS_ORDERED(name, relaxed)         \
  PYTEST_KERNELS_ATOMIC(name, int order, int scope) { \
    pytest_kernels::Ordered ordered(order, scope);    \
    return relaxed(address, value);                   \
  }

template <class T,
          class = typename std::enable_if<std::is_arithmetic<T>::value && sizeof(T) >= 4>::type>
__device__ pytest_kernels::Operand<T> atomicAdd(T* address, pytest_kernels::Operand<T> value) {
  return ::atomicAdd((pytest_kernels::Addend<T>*)address, pytest_kernels::Addend<T>(value));
}
PYTEST_KERNELS_UPDATE(atomicSub, old - value)
PYTEST_KERNELS_UPDATE(atomicExch, value)
PYTEST_KERNELS_UPDATE(atomicMin, value < old ? value : old)
PYTEST_KERNELS_UPDATE(atomicMax, value > old ? value : old)
PYTEST_KERNELS_UPDATE(atomicAnd, (old & value))
PYTEST_KERNELS_UPDATE(atomicOr, old | value)
PYTEST_KERNELS_UPDATE(atomicXor, old ^ value)
PYTEST_KERNELS_ATOMIC(atomicCAS, pytest_kernels::Operand<T> replacement) {
  return pytest_kernels::swap_if(address, value, replacement);
}
PYTEST_KERNELS_ATOMIC(unsafeAtomicAdd) { return atomicAdd(address, value); }
PYTEST_KERNELS_ATOMIC(safeAtomicAdd) { return atomicAdd(address, value); }
PYTEST_KERNELS_ATOMIC(unsafeAtomicMin) { return atomicMin(address, value); }
PYTEST_KERNELS_ATOMIC(unsafeAtomicMax) { return atomicMax(address, value); }

PYTEST_KERNELS_ORDERED(__hip_atomic_exchange, atomicExch)
PYTEST_KERNELS_ORDERED(__hip_atomic_fetch_add, atomicAdd)
PYTEST_KERNELS_ORDERED(__hip_atomic_fetch_sub, atomicSub)
PYTEST_KERNELS_ORDERED(__hip_atomic_fetch_min, atomicMin)
PYTEST_KERNELS_ORDERED(__hip_atomic_fetch_max, atomicMax)
PYTEST_KERNELS_ORDERED(__hip_atomic_fetch_and, atomicAnd)
PYTEST_KERNELS_ORDERED(__hip_atomic_fetch_or, atomicOr)
PYTEST_KERNELS_ORDERED(__hip_atomic_fetch_xor, atomicXor)

template <class T>
__device__ pytest_kernels::Operand<T> __hip_atomic_load(T* address, int order, int scope) {
  pytest_kernels::Ordered ordered(order, scope);
  return *(volatile T*)address;
}

template <class T>
__device__ void __hip_atomic_store(T* address, pytest_kernels::Operand<T> value, int order,
                                   int scope) {
  pytest_kernels::Ordered ordered(order, scope);
  *(volatile T*)address = value;
}

template <class T>
__device__ bool __hip_atomic_compare_exchange_strong(T* address,
                                                     pytest_kernels::Operand<T>* expected,
                                                     pytest_kernels::Operand<T> value, int success,
                                                     int failure, int scope) {
  using namespace pytest_kernels;
  Ordered ordered(failure == __ATOMIC_RELAXED ? success : __ATOMIC_SEQ_CST, scope);
  Bits<T> wanted = same_bits<Bits<T>>(*expected);
  *expected = swap_if(address, *expected, value);
  return same_bits<Bits<T>>(*expected) == wanted;
}
#define __hip_atomic_compare_exchange_weak __hip_atomic_compare_exchange_strong
