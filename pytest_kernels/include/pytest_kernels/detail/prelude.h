// What precedes a source that sets none of HIP's switches. This is the precompiled header.
#include <hip/hip_runtime.h>
// Sources usually have the runtime first.
#include <hip/hip_fp16.h>
#include <pytest_kernels/detail/signature.h>
#include <stdint.h>
