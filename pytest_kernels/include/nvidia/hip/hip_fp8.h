// CUDA's 8-bit floats convert only explicitly and lack the FNUZ format, so ours are used instead.
#pragma once

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <pytest_kernels/detail/float8.h>

using __hip_fp8_storage_t = unsigned char;
using __hip_fp8_e4m3 = pk::float8<3, false>;
using __hip_fp8_e5m2 = pk::float8<2, false>;
using __hip_fp8_e4m3_fnuz = pk::float8<3, true>;
using __hip_fp8_e5m2_fnuz = pk::float8<2, true>;
