#pragma once

#include <hip/hip_runtime.h>

// Whether this architecture's 8-bit floats have the FNUZ format. Otherwise they have OCP's.
#if defined(__gfx900__) || defined(__gfx902__) || defined(__gfx904__) || defined(__gfx906__) || \
    defined(__gfx908__) || defined(__gfx909__) || defined(__gfx90a__) || defined(__gfx90c__) || \
    defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) ||                        \
    defined(__gfx9_generic__) || defined(__gfx9_4_generic__)
#define PK_FP8_FNUZ 1
#else
#define PK_FP8_FNUZ 0
#endif

// HIP 6.3 is the first release that has both formats.
#if HIP_VERSION >= 60300000
#include <hip/hip_fp8.h>
namespace pk {
#if PK_FP8_FNUZ
using fp8 = __hip_fp8_e4m3_fnuz;
using bf8 = __hip_fp8_e5m2_fnuz;
#else
using fp8 = __hip_fp8_e4m3;
using bf8 = __hip_fp8_e5m2;
#endif
}  // namespace pk
#else
#include <pytest_kernels/detail/float8.h>
namespace pk {
using fp8 = float8<3, PK_FP8_FNUZ>;
using bf8 = float8<2, PK_FP8_FNUZ>;
}  // namespace pk
#endif
