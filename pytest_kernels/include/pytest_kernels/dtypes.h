// The C++ types of pytest-kernels' dtypes: __half, pk::bf16, pk::fp8, pk::bf8, int8_t to uint64_t.
#pragma once

#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#include <pytest_kernels/detail/bf16.h>
#include <pytest_kernels/detail/fp8.h>
#include <stdint.h>
