// HIP's older bfloat16, which computes in float and rounds each result.
#pragma once

#include <cuda_bf16.h>
#include <hip/hip_runtime.h>

struct hip_bfloat16 {
  uint16_t data;
  enum truncate_t { truncate };

  hip_bfloat16() = default;
  explicit __host__ __device__ hip_bfloat16(float value)
      : data(__nv_bfloat16_raw(__float2bfloat16_rn(value)).x) {}
  explicit __host__ __device__ hip_bfloat16(float value, truncate_t)
      : data(__nv_bfloat16_raw(__float2bfloat16_rz(value)).x) {}

  __host__ __device__ operator float() const {
    return pytest_kernels::same_bits<float>(uint32_t(data) << 16);
  }
  __host__ __device__ hip_bfloat16& operator=(float value) { return *this = hip_bfloat16(value); }
  __host__ __device__ hip_bfloat16 operator-() const { return hip_bfloat16(-float(*this)); }

  static __host__ __device__ hip_bfloat16 round_to_bfloat16(float value) {
    return hip_bfloat16(value);
  }
};

#define PYTEST_KERNELS_BFLOAT16_OPERATOR(op)                                                    \
  inline __host__ __device__ hip_bfloat16 operator op(hip_bfloat16 a, hip_bfloat16 b) {         \
    return hip_bfloat16(float(a) op float(b));                                                  \
  }                                                                                             \
  inline __host__ __device__ hip_bfloat16& operator op## = (hip_bfloat16 & a, hip_bfloat16 b) { \
    return a = a op b;                                                                          \
  }
PYTEST_KERNELS_BFLOAT16_OPERATOR(+)
PYTEST_KERNELS_BFLOAT16_OPERATOR(-)
PYTEST_KERNELS_BFLOAT16_OPERATOR(*)
PYTEST_KERNELS_BFLOAT16_OPERATOR(/)
