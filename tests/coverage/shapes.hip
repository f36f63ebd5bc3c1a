#include <hip/hip_runtime.h>

#include "shapes.h"
// clang-format off
namespace {
__device__ int launches;

template <int N> __global__ void shapes(int* y, int n) {  // ran
  __shared__ int tile[64];                                // ran
  int i = threadIdx.x, v = i;                             // ran
  tile[i] = i;
  __syncthreads();
  if (i >= n) return;                                     // ran never:true
  v = v > 1000 ? 0 : v;                                   // ran never:true
  if (v < 0)                                              // ran never:true
    v = 7;                                                // missed
  v = i < 64                                              // ran never:false
          ? tile[63 - i]                                  // ran
          : -1;                                           // missed
  if (i % 2 && i < 64) v += 0;                            // ran never:false
#if 0
  v = 0;  // none
#endif
#pragma unroll
  for (int k = 0; k < 2; ++k)                             // ran
#pragma unroll
    for (int j = 0; j < n - 64; ++j)                      // ran never:true
      v += j;                                             // missed
  UNROLL
  EACH(k, 2)
    v += k;                                               // ran
  CLAMP(v);                                               // ran
  WITH(v, if (z < 0) {
    v = 0;                                                // missed
  })
  switch (i % 2) {                                        // ran never:default
    case 0:                                               // ran
    case 2:                                               // ran never:case
      v += 0;                                             // ran
      break;
    case 3:                                               // missed never:case
      v = 0;                                              // missed
    case 1:                                               // ran
      v += 0;
  }
  auto idle = [&] {
    v = 0;                                                // missed
  };
  do {
    if (n) break;                                         // ran never:false
    idle();                                               // missed
  } while (0);
  if (n == 3) {  // pragma: no cover
    v = 0;                                                // none
  } else if (n == 4) {                                    // ran never:true
    v = 0;                                                // missed
  } else if (n == 64) {  // pragma: no branch
    v += 0;                                               // ran
  }
  if (n == 5) {                                           // ran
    v = 0;  // LCOV_EXCL_LINE
  }
  // GCOVR_EXCL_START
  if (n == 6) v = 0;                                      // none
  // GCOVR_EXCL_STOP
  const char* text = n ? "// LCOV_EXCL_LINE" : "";        // ran never:false
  static_assert(sizeof(char[only_constant(1)]) == 2);
  int before = i ? 0 : atomicAdd(&launches, 1);
  v = pick<N>(pick<1>(sign<false>(v))) + zero(i) + spellings(i, nullptr);
  y[i] = v + doubled(Counter(i).count) + used_on_device(i) + before + !text;
}
}  // namespace
