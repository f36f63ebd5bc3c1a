#pragma once

#include <hip/hip_runtime.h>

// Before HIP 6.2, __hip_bfloat16 is absent or does not convert.
#if HIP_VERSION >= 60200000
#include <hip/hip_bf16.h>
namespace pk {
using bf16 = __hip_bfloat16;
}
#else
#include <hip/hip_bfloat16.h>
namespace pk {
using bf16 = hip_bfloat16;
}
#endif
