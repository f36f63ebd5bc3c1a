// What precedes a source that sets none of HIP's switches. This is the precompiled header.
#include <hip/hip_runtime.h>
// HIP 5's half-precision header needs the runtime's before it.
#include <hip/hip_fp16.h>
#include <pytest_kernels/detail/signature.h>
#include <stdint.h>
