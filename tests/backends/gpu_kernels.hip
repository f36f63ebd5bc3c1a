#include <hip/hip_runtime.h>

#include <cassert>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// Byte by byte, so that one instance serves every dtype.
__global__ void copy(const void* from, void* to, long long shift, int bytes) {
  if (INDEX < bytes) ((char*)to)[INDEX + shift] = ((const char*)from)[INDEX];
}

__global__ void add(const float* x, float* y) { y[threadIdx.x] += x[threadIdx.x]; }

struct Span {
  char tag;
  int* data;
  short count;
  double scale;
};
__global__ void fill_span(char first, Span span) {
  if (INDEX < span.count) span.data[INDEX] = first + span.tag + int(INDEX * span.scale);
}

__global__ void keep(int** table, int* pointer, int at) {
  if (pointer) *table = pointer;
  (*table)[at] = 7;
}

__global__ void misbehave(volatile int* y, int how) {
  if (how == 1) y[1ll << 36] = 1;
  assert(how != 2);
#ifdef __CUDA_ARCH__
  // Some ten seconds, so that a failed test leaves no card spinning.
  for (long long start = clock64(); how == 3 && clock64() - start < 20'000'000'000;) {
  }
#else
  while (how == 3 && y[0] == 0) {
  }
#endif
  if (how == 5) abort();
  if (how == 4) printf("lane %d says %.1f\n", int(threadIdx.x), 2.5);
  y[0] = 1;
}

__global__ void __launch_bounds__(64) bounded(int* y) { y[0] = gridDim.x; }

// As templates, so that each instance is in a code object of its own.
__device__ int counter = 5;
static __constant__ int weights[2] = {1, 2};
template <int Step> __global__ void count(int* y) {
  y[0] = counter += Step;
  y[1] = weights[0] * 10 + weights[1];
}

namespace {
__device__ int hidden = 100;
}
template <int Step> __global__ void count_privately(int* y) {
  static int calls;
  y[0] = atomicAdd(&calls, Step) + Step;
  y[1] = hidden += Step;
}

__managed__ int tally[3] = {5, 6, 7};
template <int Step> __global__ void count_managed(int* y) { y[0] = tally[2] += Step; }

__global__ void last_block(int* y) {
  if (blockIdx.y + 1 == gridDim.y) y[0] = blockIdx.y;
}
