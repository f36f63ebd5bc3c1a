// Launches of many blocks, which last long enough for the emulator to start its threads.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#define I (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void in_place(const float* x, float* y) { y[I] = 2 * x[I] + y[I]; }

// Only the last block writes the buffer that the others read.
__global__ void late_write(const float* x, float* y) {
  float value = y[I];
  if (blockIdx.x == gridDim.x - 1 || value == 1e9f) y[I] = value + x[I];
}

__global__ void float_sum(const float* x, float* y) { atomicAdd(y + threadIdx.x % 2, x[I]); }

// A maximum now and then does not commute with the additions.
__global__ void counts(const float* x, float* y) {
  unsigned* const bins = reinterpret_cast<unsigned*>(y);
  atomicAdd(bins + (x[I] > 0), 1);
  __syncthreads();
  if (I == 200000) atomicMax(bins, 1 << 20);
}

__global__ void tickets(const float* x, float* y) {
  if (!threadIdx.x) y[1 + atomicAdd(reinterpret_cast<unsigned*>(y), 1)] = x[I];
}

__global__ void block_sums(const float* x, float* y) {
  __shared__ float sums[128];
  sums[threadIdx.x] = x[I];
  for (int half = 64; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  if (!threadIdx.x) y[blockIdx.x] = sums[0];
}

__global__ void prints(const float* x, float* y) {
  y[I] = x[I];
  if (I % 100000 == 99999) printf("%d\n", int(blockIdx.x));
}

__global__ void strays(const float* x, float* y) { y[I] = x[blockIdx.x < 1500 ? I : I << 8]; }

__global__ void reads_a_neighbour(const float* x, float* y) {
  y[I] = x[I] + (blockIdx.x % 700 == 699 ? y[I + 128] : 0);
}

__global__ void reads_a_sum(const float* x, float* y) {
  if (blockIdx.x == 1000) y[I] = y[0];
  if (!threadIdx.x) atomicAdd(y, x[I]);
}

// Lanes lose updates to cells that their own block has written before.
__global__ void counts_in_its_row(const float* x, float* y) {
  y[I] = 0;
  __syncthreads();
  if (blockIdx.x == 1234 && threadIdx.x < 32) y[blockIdx.x * 128 + (x[I] > 0)] += 1;
}

// Each block finds LDS unwritten, whatever the block before it on that thread left there.
__global__ void leaves_lds(const float* x, float* y) {
  __shared__ float kept[128];
  if (blockIdx.x != 1234) kept[threadIdx.x] = x[I];
  __syncthreads();
  y[I] = kept[127 - threadIdx.x] > 0 ? 1 : 2;
}

__global__ void late_lds_race(const float* x, float* y) {
  __shared__ float kept[128];
  kept[threadIdx.x] = x[I];
  __syncthreads();
  y[I] = kept[127 - threadIdx.x];
  if (blockIdx.x == 1234) kept[threadIdx.x] = 0;
  __syncthreads();
  y[I] += kept[threadIdx.x];
}

// The unrolled loads share an address, and in one block the last row's last load is too far.
__global__ void past_the_tile(const float* x, float* y) {
  __shared__ float tile[256];
  tile[threadIdx.x] = tile[threadIdx.x + 128] = x[I];
  __syncthreads();
  const float* const own = tile + threadIdx.x + (blockIdx.x == 1234);
  y[I] = own[0] * own[32] + own[64] * own[96] + own[128];
}

__global__ void slow(const float* x, float* y) {
  float value = x[I];
  for (int i = 0; i < 500; ++i) value = value * value + i;
  y[I] = value;
}

__global__ void arithmetic(const float* x, float* y) {
  const float a = x[I], b = x[I ^ 1];
  const int n = __float_as_int(a), m = __float_as_int(b);
  const float results[] = {a + b,
                           a * b,
                           a / b,
                           fmaf(a, b, 0.1f),
                           sqrtf(a),
                           expf(a),
                           sinf(b),
                           fminf(a, b),
                           rintf(a),
                           __half2float(__float2half(a)),
                           float(n),
                           float(unsigned(m)),
                           float(double(a) * b + 0.1),
                           float(n >> (m & 31)),
                           float(__popc(n) + __clz(m)),
                           float((long long)n * m >> 20)};
  for (int i = 0; i < 16; ++i) y[16 * I + i] = results[i] == results[i] ? results[i] : 0;
}

__global__ void matrix(const float* x, float* y) {
#ifdef __gfx90a__
  using Sums = float __attribute__((ext_vector_type(16)));
  Sums sums = {};
  for (int i = 0; i < 4; ++i)
    sums = __builtin_amdgcn_mfma_f32_32x32x2f32(x[I ^ i], x[I ^ 8 * i], sums, 0, 0, 0);
  for (int i = 0; i < 16; ++i) y[16 * I + i] = sums[i];
#endif
}
