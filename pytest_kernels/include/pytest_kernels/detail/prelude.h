// The precompiled header. It precedes every source that does not configure HIP with macros.
#include <hip/hip_runtime.h>
// The runtime header stays first, because that is the order in which sources usually include them.
#include <hip/hip_fp16.h>
#include <pytest_kernels/detail/signature.h>
#include <stdint.h>
