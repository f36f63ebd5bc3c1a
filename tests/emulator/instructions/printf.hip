#include <hip/hip_runtime.h>

#include <cassert>

__global__ void talk(int which, int limit) {
  const int t = blockIdx.x * blockDim.x + threadIdx.x;
  if (which == 0) {
    printf("%d %5u|%-4x|%#o %+lld %hhd %zu %c 100%%\n", -1, 7u, 255, 8, 1ll << 40, 511, sizeof t,
           'z');
    printf("%f %.2e %g %06.1f %a %05f %F\n", 1.5f, 12345.678, 1e-5, -2.25, 3.0, INFINITY, NAN);
    printf("[%*d] [%-*.*f] [%.0d] [%#x] [%05.3d] [%*d]\n", 4, 1, 6, 1, 0.75, 0, 0, 5, -3, 1);
    printf("%s|%8s|%.3s|%s|%d\n", "é", "eight ch", "truncated", "", 3);
    printf("%s %d\n", "a string that is too long for the seven words that one packet can carry", 4);
  }
  if (which == 1 && t % 3) printf("%d is %s\n", t, t & 1 ? "odd" : "not at all an odd number");
  if (which == 2) assert(t < limit && "too far");
  if (which == 3 && t == limit) abort();
}
