// Kernels for the tests of tolerances, `check`, structs, PyTorch and tiers that check nothing.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

__global__ void times(const float* x, float* y, float factor, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = factor * x[threadIdx.x];
}

// It multiplies by the reciprocal, so a value near a tie may round either way.
__global__ void quantise(const float* x, signed char* q, float scale, int offset) {
  int i = blockIdx.x * 64 + threadIdx.x;
  q[i] = (signed char)(roundf(x[i] * (1.f / scale)) + offset);
}

// Of equal keys the last comes first, unlike in numpy. With `bug`, it takes the first `k` keys.
__global__ void top_k(const float* x, float* values, int* indices, int n, int k, int bug) {
  int i = threadIdx.x, rank = 0;
  for (int j = 0; j < n; ++j) rank += x[j] > x[i] || (x[j] == x[i] && j > i);
  if (bug) rank = i;
  if (rank >= k) return;
  indices[rank] = i;
  if (values) values[rank] = x[i];
}

// Two bytes of padding follow `d`.
struct Block {
  __half d;
  int sum;
  signed char qs[8];
};

__global__ void pack(const float* x, Block* blocks, int bug) {
  x += threadIdx.x * 8;
  Block& block = blocks[threadIdx.x];
  float top = 0;
  for (int i = 0; i < 8; ++i) top = fmaxf(top, fabsf(x[i]));
  block.d = top / (bug == 1 ? 128 : 127);
  for (int i = 0; i < 8; ++i) block.qs[i] = rintf(x[i] * 127 / top) - (bug == 2 && x[i] > 0);
  if (bug != 3) block.sum = threadIdx.x;
}

__global__ void unpack(const Block* blocks, float* y, int bug) {
  const Block& block = blocks[threadIdx.x];
  float sum = 0;
  for (int i = bug; i < 8; ++i) sum += block.qs[i] * (float(block.d) / 3);
  y[threadIdx.x] = sum;
}
