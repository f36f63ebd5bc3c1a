#include <hip/hip_runtime.h>

#include <type_traits>

template <class T> constexpr bool kIsFloat8 = std::is_class<T>::value && sizeof(T) == 1;

template <class To, class From> __device__ To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> __device__ float widen(T value) {
  float wide = float(value);
  if constexpr (kIsFloat8<T>) {
    // HIP 6.4's software conversion gives the largest finite bf8 for its infinity.
    if ((same_bits<uint8_t>(value) & 0x7f) == 0x7c && fabsf(wide) == 57344) return wide * INFINITY;
  }
  return wide;
}

template <class To, class From> __device__ To convert(From value) {
  if constexpr (kIsFloat8<To>) {
    // HIP 6.4's software conversion shifts tiny values by more than the word's width, and turns
    // 7.2e-25 into 2^-16. Such values are set to 0 first, as they are 0 in every 8-bit float.
    float wide = widen(value);
    // HIP's conversion also saturates NaN in the FNUZ encodings, where NaN has the bits of -0.
    To fnuz_nan = same_bits<To>(uint8_t(0x80));
    if (isnan(wide) && isnan(float(fnuz_nan))) return fnuz_nan;
    // mutate: equivalent bound: 2^-20 itself is 0 in every 8-bit float too
    return To(fabsf(wide) < 0x1p-20f ? 0.f : wide);
  } else if constexpr (std::is_class<To>::value || std::is_class<From>::value) {
    // The narrow floats are classes, which convert to and from float.
    return To(widen(value));
  } else {
    return To(value);
  }
}

template <class From, class To, int Block>
__global__ void __launch_bounds__(Block) cast(const From* x, To* y, int n) {
  int i = blockIdx.x * Block + threadIdx.x;
  if (i < n) y[i] = convert<To>(x[i]);
}
