// `bug` is a run-time switch, so that one build serves the right launch and the wrong one.
// A finding must cite the lines marked with its kernel's name. A right launch copies x to y.
#include <hip/hip_runtime.h>

#include <cassert>

__constant__ int zeros[4];

__global__ void before_start(const int* x, int* y, int bug) {
  y[threadIdx.x] = x[int(threadIdx.x) - bug];  // at:before_start
}

__global__ void past_end(const int* x, int* y, int bug) {
  y[threadIdx.x + bug] = x[threadIdx.x];  // at:past_end
}

__global__ void past_dynamic_lds(const int* x, int* y, int bug) {
  extern __shared__ int cells[];
  cells[threadIdx.x + bug] = x[threadIdx.x];  // at:past_dynamic_lds
  __syncthreads();
  y[threadIdx.x] = cells[threadIdx.x];
}

__global__ void past_local(const int* x, int* y, int bug) {
  int copy[128];
  for (int i = 0; i < 128; ++i) copy[i] = x[i];
  y[threadIdx.x] = copy[threadIdx.x + bug];  // at:past_local
}

__global__ void past_constant(const int* x, int* y, int bug) {
  y[threadIdx.x] = x[threadIdx.x] + zeros[3 + bug];  // at:past_constant
}

__device__ __noinline__ int fetch(const int* from, int index) {
  return from[index];  // at:past_flat
}

__global__ void past_flat(const int* x, int* y, int bug) {
  __shared__ int cells[128];
  cells[threadIdx.x] = fetch(x, threadIdx.x);
  __syncthreads();
  y[threadIdx.x] = fetch(cells, threadIdx.x + bug);
}

__global__ void null_pointer(const int* x, int* y, int bug) {
  y[threadIdx.x] = ((const int*)((size_t)x * (1 - bug)))[threadIdx.x];  // at:null_pointer
}

__global__ void misaligned_lds(const int* x, int* y, int bug) {
  __shared__ int cells[130];
  cells[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  long pair = *(long*)(cells + threadIdx.x / 2 * 2 + bug);  // at:misaligned_lds
  y[threadIdx.x] = pair >> threadIdx.x % 2 * 32;
}

__global__ void writes_input(const int* x, int* y, int bug) {
  y[threadIdx.x] = x[threadIdx.x];
  if (bug) const_cast<int*>(x)[5] = 0;  // at:writes_input
}

__global__ void unset_local_array(const int* x, int* y, int bug) {
  int copy[128];
  for (int i = bug; i < 128; ++i) copy[i] = x[i];
  y[threadIdx.x] = copy[threadIdx.x];  // at:unset_local_array
}

__global__ void unset_index(const int* x, int* y, int bug) {
  __shared__ int indices[128];
  if (threadIdx.x >= bug) indices[threadIdx.x] = threadIdx.x;
  __syncthreads();
  y[threadIdx.x] = x[indices[threadIdx.x]];  // at:unset_index
}

// Garbage times zero is not zero.
__global__ void unset_times_zero(const int* x, int* y, int bug) {
  __shared__ float halo[129];
  halo[threadIdx.x] = 1;
  __syncthreads();
  y[threadIdx.x] = x[threadIdx.x] + 0.f * halo[threadIdx.x + bug];  // at:unset_times_zero
}

// Half of each word is never written, and is masked off unless `bug`.
__global__ void unset_half(const int* x, int* y, int bug) {
  __shared__ int words[128];
  ((short*)words)[2 * threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = (words[threadIdx.x] << 16 - bug) >> 16;  // at:unset_half
}

__global__ void zero_divisor(const int* x, int* y, int bug) {
  y[threadIdx.x] = x[threadIdx.x] / (1 - bug);  // at:zero_divisor
}

__global__ void lanes_diverge(const int* x, int* y, int bug) {
  for (int i = 0; i < 1 + bug * (threadIdx.x % 2); ++i) __syncthreads();  // at:lanes_diverge
  y[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
}

// Threads that return early miss the barrier, which is fine.
__global__ void waves_diverge(const int* x, int* y, int bug) {
  y[threadIdx.x] = x[threadIdx.x];
  if (threadIdx.x % 64 > 40) return;
  if (threadIdx.x < 64 * bug) __syncthreads();  // at:waves_diverge
  asm volatile("s_nop 0");
  __syncthreads();
}

__global__ void failed_assert(const int* x, int* y, int bug) {
  assert(threadIdx.x + bug < 128);  // at:failed_assert
  y[threadIdx.x] = x[threadIdx.x];
}

// The count of tries changes for ever, but steers nothing.
__global__ void counts_tries(const int* x, int* y, int bug) {
  __shared__ int flag;
  flag = 1 - bug;
  __syncthreads();
  int tries = 0;
  while (!atomicAdd(&flag, 0)) ++tries;  // at:counts_tries
  y[threadIdx.x] = x[threadIdx.x] + tries;
}

__global__ void spins_through_barriers(const int* x, int* y, int bug) {
  __shared__ int flag, seen;
  flag = 1 - bug;
  __syncthreads();
  for (int done = 0; !done;) {
    if (threadIdx.x == 0) seen = atomicAdd(&flag, 0);  // at:spins_through_barriers
    __syncthreads();
    done = seen;
    __syncthreads();
  }
  y[threadIdx.x] = x[threadIdx.x];
}

// Lanes run in lockstep, so the one that holds the lock waits for the others.
__global__ void lock_within_wave(const int* x, int* y, int bug) {
  __shared__ int lock;
  if (threadIdx.x == 0) lock = 0;
  __syncthreads();
  if (threadIdx.x % warpSize <= bug) {
    while (atomicCAS(&lock, 0, 1)) {  // at:lock_within_wave
    }
    atomicExch(&lock, 0);
  }
  y[threadIdx.x] = x[threadIdx.x];
}

__global__ void unknown_assembly(const int* x, int* y, int bug) {
  if (bug) asm volatile("s_setvskip 0, 0");  // at:unknown_assembly
  y[threadIdx.x] = x[threadIdx.x];
}

// Gives up after many polls: slow, but no deadlock.
__global__ void bounded_spin(int* flag, int* y, long limit) {
  long tries = 0;
  while (!atomicAdd(flag, 0) && tries < limit) ++tries;  // at:bounded_spin
  y[0] = tries;
}

__global__ void all_arrive(int* arrived) {
  if (threadIdx.x != 0) return;
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < gridDim.x) {
  }
}

__global__ void unset_variable(const int* x, int* y) {
  int sum;  // at:unset_variable
  for (int i = 0; i < 4; ++i) sum += x[i];
  y[0] = sum;
}

template <class Index> __global__ void far_rows(char* y, Index stride) {
  y[Index(threadIdx.x) * stride] = threadIdx.x;
}

__device__ int bias;
__global__ void ignores_bias(int* y) { y[0] = 0; }
__global__ void reads_bias(int* y) { y[0] = bias; }
