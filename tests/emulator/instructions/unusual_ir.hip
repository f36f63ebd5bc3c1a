#include <hip/hip_runtime.h>

__global__ void object_sizes(unsigned long long* y) {
  y[0] = __builtin_dynamic_object_size(y, 0);
  y[1] = __builtin_dynamic_object_size(y, 2);
}

#if __clang_major__ >= 21  // older back ends refuse it
__global__ void variable_length(int* y, int n) {
  if (n > 0) {
    int local[n];  // at:variable_length
    for (int i = 0; i < n; ++i) local[i] = i;
    y[0] = local[y[0]];
  }
}

using Ints = int __attribute__((ext_vector_type(4)));
__device__ Ints compare(Ints, Ints) __asm("llvm.scmp.v4i32.v4i32");

__global__ void three_way(const Ints* x, Ints* y) { *y = compare(x[0], x[1]); }
#endif
