// Each thread follows a script of loads, stores and barriers. test_scripts.py writes the scripts.
#include <hip/hip_runtime.h>

constexpr int kBytes = 8192;
enum Kind { kReadWide, kWriteWide, kReadNarrow, kWriteNarrow, kBarrier };

using Words = uint4;

template <class T> __device__ void access(bool writes, char* at, Words& value) {
  if (writes) return void(*reinterpret_cast<T*>(at) = reinterpret_cast<T&>(value));
  value = {};
  reinterpret_cast<T&>(value) = *reinterpret_cast<T*>(at);
}

// `offsets` and `values` have a row for each step. A thread with a negative offset sits it out.
template <class Wide, class Narrow, bool InLds>
__device__ void follow(const int* kinds, const int* offsets, void* rows, void* start, int steps) {
  Words *const values = static_cast<Words*>(rows), *const memory = static_cast<Words*>(start);
  __shared__ Words lds[kBytes / 16];
  char* const bytes = reinterpret_cast<char*>(InLds ? lds : memory);
  for (int i = threadIdx.x; InLds && i < kBytes / 16; i += blockDim.x) lds[i] = {};
  // This makes a block last long enough for the emulator to start its threads.
  unsigned delay = threadIdx.x;
  for (int i = 0; i < 1000 * steps; ++i) delay = delay * delay + i;
  __syncthreads();
  for (int step = 0; step < steps; ++step) {
    const int kind = kinds[step], at = (step * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
    if (kind == kBarrier) __syncthreads();
    if (kind == kBarrier || offsets[at] < 0) continue;
    Words value = values[at];
    if (kind < kReadNarrow)
      access<Wide>(kind % 2, bytes + offsets[at], value);
    else
      access<Narrow>(kind % 2, bytes + offsets[at], value);
    values[at] = value;
  }
  __syncthreads();
  for (int i = threadIdx.x; InLds && i < kBytes / 16; i += blockDim.x)
    memory[blockIdx.x * kBytes / 16 + i] = lds[i];
  if (steps > 1000) memory[0].x = delay;
}

#define ARGUMENTS const int *kinds, const int *offsets, void *values, void *memory, int steps
#define FOLLOW(...) follow<__VA_ARGS__>(kinds, offsets, values, memory, steps)
__global__ void global_4_4(ARGUMENTS) { FOLLOW(int, int, false); }
__global__ void global_2_1(ARGUMENTS) { FOLLOW(short, char, false); }
__global__ void global_16_4(ARGUMENTS) { FOLLOW(Words, int, false); }
__global__ void global_8_2(ARGUMENTS) { FOLLOW(long long, short, false); }
__global__ void lds_4_4(ARGUMENTS) { FOLLOW(int, int, true); }
__global__ void lds_2_1(ARGUMENTS) { FOLLOW(short, char, true); }
__global__ void lds_16_8(ARGUMENTS) { FOLLOW(Words, long long, true); }
