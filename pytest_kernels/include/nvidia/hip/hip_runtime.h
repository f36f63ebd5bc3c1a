#pragma once

#include <assert.h>
#include <cuda_runtime.h>
#include <hip/detail/atomics.h>
#include <hip/detail/builtins.h>
#include <hip/detail/lanes.h>
#include <hip/hip_runtime_api.h>
#include <hip/hip_vector_types.h>
#include <hip/hip_version.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <limits>
#include <type_traits>

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define PYTEST_KERNELS_LAUNCH(kernel, grid, block, shared, stream, ...) \
  do {                                                                  \
    kernel<<<grid, block, shared, stream>>>(__VA_ARGS__);               \
  } while (0)
// The parentheses keep the commas of an expanded HIP_KERNEL_NAME within one argument.
#define hipLaunchKernelGGL(kernel, ...) PYTEST_KERNELS_LAUNCH((kernel), __VA_ARGS__)

// Clang's non-temporal builtins are only cache hints, so plain accesses can replace them.
#define __builtin_nontemporal_load(address) (*(address))
#define __builtin_nontemporal_store(value, address) void(*(address) = (value))
