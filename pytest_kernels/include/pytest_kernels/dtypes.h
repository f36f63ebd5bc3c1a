// The C++ types of pytest-kernels' dtypes: __half, pk::bf16, pk::fp8, pk::bf8, int8_t to uint64_t.
#pragma once

#include <stdint.h>

#if defined(__NVCC__) && !defined(__HIP_PLATFORM_NVIDIA__)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
namespace pk {
using bf16 = __nv_bfloat16;
using fp8 = __nv_fp8_e4m3;
using bf8 = __nv_fp8_e5m2;
}  // namespace pk
#else
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#include <pytest_kernels/detail/bf16.h>
#include <pytest_kernels/detail/fp8.h>
#endif
