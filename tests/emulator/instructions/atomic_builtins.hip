// Builtins that older compilers turn into intrinsics, and newer ones into `atomicrmw`.
#include <hip/hip_runtime.h>

using Shorts = short __attribute__((ext_vector_type(2)));
using Halves = _Float16 __attribute__((ext_vector_type(2)));
template <class T> using Global = __attribute__((address_space(1))) T*;
template <class T> using Lds = __attribute__((address_space(3))) T*;

__global__ void in_lds(float* y) {
  __shared__ float cells[3];
  if (threadIdx.x < 3) cells[threadIdx.x] = 5;
  __syncthreads();
  __builtin_amdgcn_ds_faddf((Lds<float>)cells, threadIdx.x, 0, 0, false);
  __builtin_amdgcn_ds_fminf((Lds<float>)cells + 1, threadIdx.x, 0, 0, false);
  __builtin_amdgcn_ds_fmaxf((Lds<float>)cells + 2, threadIdx.x, 0, 0, false);
  __syncthreads();
  if (threadIdx.x < 3) y[threadIdx.x] = cells[threadIdx.x];
}

#ifdef __gfx90a__
__global__ void in_memory(double* y, _Float16* pair) {
  double x = threadIdx.x;  // these builtins do not convert their arguments
  __builtin_amdgcn_global_atomic_fadd_f64((Global<double>)y, x);
  __builtin_amdgcn_global_atomic_fmin_f64((Global<double>)y + 1, x);
  __builtin_amdgcn_flat_atomic_fmax_f64((__attribute__((address_space(0))) double*)y + 2, x);
  __builtin_amdgcn_global_atomic_fadd_v2f16((Global<Halves>)pair, Halves{1, 2});
}
#else
__global__ void bfloat_pairs(unsigned short* pair, unsigned short* old) {
  *(Shorts*)old =
      __builtin_amdgcn_global_atomic_fadd_v2bf16((Global<Shorts>)pair, Shorts{0x3F80, 0x4000});
}
#endif
