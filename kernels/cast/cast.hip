#include <hip/hip_runtime.h>

#include <type_traits>

template <class T> constexpr bool kIsFloat8 = std::is_class<T>::value && sizeof(T) == 1;

template <class To, class From> __device__ To convert(From value) {
  if constexpr (kIsFloat8<To>) {
    // HIP 6.4's software conversion shifts tiny values by more bits than its word has, and makes
    // 2^-16 of 7.2e-25. Anything this small is 0 in every 8-bit float.
    float wide = float(value);
    return To(fabsf(wide) < 0x1p-20f ? 0.f : wide);
  } else if constexpr (std::is_class<To>::value || std::is_class<From>::value) {
    // The narrow floats are classes, which convert to and from float.
    return To(float(value));
  } else {
    return To(value);
  }
}

template <class From, class To, int Block>
__global__ void __launch_bounds__(Block) cast(const From* x, To* y, int n) {
  int i = blockIdx.x * Block + threadIdx.x;
  if (i < n) y[i] = convert<To>(x[i]);
}
