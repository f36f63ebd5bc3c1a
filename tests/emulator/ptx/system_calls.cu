#include <cassert>
#include <cstdio>
#include <cstdlib>

__global__ void conversions(int* counts, const char* letters, int length) {
  char local[] = {char('a' + length), 0};
  counts[0] = printf("%d %5u|%-4x|%+lld %hd %lu %c 100%%\n", -1, 7u, 255, 1ll << 40, short(-2),
                     sizeof length, 'z');
  counts[1] = printf("%d %f %d %.2e [%*d]\n", 1, 1.5f, 2, 12345.678, 4, 3);
  counts[2] = printf("%s|%8s|%.3s|%d|%s\n", "é", "eight ch", letters, 3, local);
  counts[3] = printf("plain\n");
  if (length) printf("%s\n", letters);
}

// The flag makes race detection run the launch several times.
__global__ void replayed(int* flag) {
  __threadfence();
  printf("%d %d\n", blockIdx.x, threadIdx.x);
  if (atomicAdd(flag, 1) < 0) *flag = 0;
}

__global__ void asserts(int limit) { assert(blockIdx.x * blockDim.x + threadIdx.x < limit); }

__global__ void allocates(int* y, int bug) {
  volatile int* cells = static_cast<int*>(malloc(4 * sizeof(int)));
  for (int n = 0; n < 4 + (bug == 1); ++n) cells[n] = threadIdx.x + n;
  if (bug == 2) free((void*)cells);
  y[threadIdx.x] = cells[3];
  free((void*)cells);
}

__global__ void fills_heap(unsigned long long* kept, unsigned size) {
  kept[threadIdx.x] = (unsigned long long)malloc(size);
}
