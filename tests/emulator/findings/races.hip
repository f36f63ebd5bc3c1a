// Ways to synchronise. `Bug` 0 is right; each other value leaves one thing out.
// A finding must cite the lines marked with its kernel's name.
#include <hip/hip_runtime.h>
// The next header needs the one before.
#include <hip/hip_cooperative_groups.h>

template <int Bug> __global__ void tree_sum(const int* x, int* y) {
  __shared__ int sums[256];
  int t = threadIdx.x;
  sums[t] = x[t];
  if (Bug != 1) __syncthreads();
  for (int d = 128; d > 0; d /= 2) {
    if (t < d) sums[t] += sums[t + d];  // at:tree_sum
    if (Bug != 2) __syncthreads();
  }
  if (t == 0) y[0] = sums[0];
}

// The reader runs before the writer, and branches on what it finds.
template <int Bug> __global__ void late_writer(const int* x, int* y) {
  __shared__ int count;
  if (threadIdx.x == 255) count = 256;  // at:late_writer
  if (!Bug) __syncthreads();
  if (threadIdx.x >= 64) return;
  int sum = 0;
  for (int i = 0; i < count; ++i) sum += x[i];  // at:late_writer
  if (threadIdx.x == 0) y[0] = sum;
}

template <int Bug> __global__ void lds_histogram(const int* x, int* y) {
  __shared__ int total;
  int t = threadIdx.x;
  if (t == 0) total = 0;
  if (Bug != 1) __syncthreads();
  atomicAdd(&total, x[t]);  // at:lds_histogram
  if (Bug != 2) __syncthreads();
  if (t == 255) y[0] = total;
}

// Lanes past the end read cells that others are writing, and drop them.
template <int Bug> __global__ void unused_read(const int* x, int* y, int stride) {
  __shared__ int cells[256];
  int t = threadIdx.x;
  cells[t] = x[t];
  __syncthreads();
  for (int d = 128; d > 0; d /= 2) {
    int other = cells[(t + d * stride) % 256];  // at:unused_read
    asm volatile("" : "+v"(other));
    if (t < d || Bug) cells[t] += other;  // at:unused_read
    __syncthreads();
  }
  if (t == 0) y[0] = cells[0];
}

template <int Bug> __global__ void same_value(const int* x, int* y) {
  __shared__ int sum;
  int mine = 0;
  for (int i = 0; i < 256; ++i) mine += x[i];
  sum = mine + (Bug == 1 ? threadIdx.x / 64 : Bug == 2 ? threadIdx.x % 2 : 0);  // at:same_value
  asm volatile("" ::: "memory");
  if (Bug != 3) __syncthreads();
  y[0] = sum;
}

// Neighbouring bytes of one word belong to different waves.
template <int Bug> __global__ void shared_word(const int* x, int* y) {
  __shared__ signed char bytes[256];
  int t = threadIdx.x;
  bytes[t % 64 * 4 + t / 64] = x[t];  // at:shared_word
  if (!Bug) __syncthreads();
  if (t != 0) return;
  int sum = 0;
  for (int i = 0; i < 256; ++i) sum += bytes[i];
  y[0] = sum;
}

template <int Bug> __global__ void wave_handoff(const int* x, int* y) {
  __shared__ int data[256], ready;
  int t = threadIdx.x;
  if (t == 0) ready = 0;
  __syncthreads();
  data[t] = x[t];  // at:wave_handoff
  if (Bug != 1) __threadfence_block();
  atomicAdd(&ready, 1);
  if (t >= 64) return;
  while (atomicAdd(&ready, 0) < 256) {
  }
  if (Bug != 2) __threadfence_block();
  int sum = 0;
  for (int i = 0; i < 256; ++i) sum += data[i];
  y[0] = sum;
}

// The kernels below run as 4 blocks of 64 threads. `work` starts as zeros.

__device__ int block_sum(const int* x) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, x[blockIdx.x * 64 + threadIdx.x]);
  __syncthreads();
  return total;
}

template <int Bug> __global__ void spin_lock(const int* x, int* y, int* work) {
  int sum = block_sum(x);
  if (threadIdx.x != 0) return;
  while (atomicCAS(work, 0, 1) != 0) {
  }
  if (Bug != 1) __threadfence();
  y[0] = work[1] += sum;  // at:spin_lock
  if (Bug != 2) Bug == 3 ? __threadfence_block() : __threadfence();
  atomicExch(work, 0);
}

template <int Bug> __global__ void last_block(const int* x, int* y, int* work) {
  __shared__ bool is_last;
  int sum = block_sum(x);
  if (threadIdx.x == 0) {
    work[1 + blockIdx.x] = sum;  // at:last_block
    if (Bug != 1) __threadfence();
    is_last = atomicAdd(work, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  if (Bug != 2) __threadfence();
  y[0] = work[1] + work[2] + work[3] + work[4];
  if (threadIdx.x == 0) work[0] = 0;
}

// Each block waits for the next, which has not started yet.
template <int Bug> __global__ void look_back(const int* x, int* y, int* work) {
  int sum = block_sum(x), b = blockIdx.x, *flags = work, *prefixes = work + 8;
  if (threadIdx.x != 0) return;
  constexpr int kAcquire = Bug == 1 ? __ATOMIC_RELAXED : __ATOMIC_ACQUIRE;
  constexpr int kRelease = Bug == 2 ? __ATOMIC_RELAXED : __ATOMIC_RELEASE;
  if (b < 3) {
    while (!__hip_atomic_load(flags + b + 1, kAcquire, __HIP_MEMORY_SCOPE_AGENT)) {
    }
    sum += prefixes[b + 1];
  }
  prefixes[b] = sum;  // at:look_back
  __hip_atomic_store(flags + b, 1, kRelease, __HIP_MEMORY_SCOPE_AGENT);
  if (b == 0) y[0] = sum;
}

template <int Bug> __global__ void grid_sync(const int* x, int* y, int* work) {
  int sum = block_sum(x);
  if (threadIdx.x == 63) work[blockIdx.x] = sum;  // at:grid_sync
  Bug ? __syncthreads() : cooperative_groups::this_grid().sync();
  if (blockIdx.x == 0) y[0] = work[0] + work[1] + work[2] + work[3];
}

template <int Bug> __global__ void atomic_scope(const int* x, int* y, int*) {
  constexpr int kScope = Bug ? __HIP_MEMORY_SCOPE_WORKGROUP : __HIP_MEMORY_SCOPE_AGENT;
  int mine = x[blockIdx.x * 64 + threadIdx.x];
  __hip_atomic_fetch_add(y, mine, __ATOMIC_RELAXED, kScope);  // at:atomic_scope
}

// A compare-and-swap loop may take its first guess with a plain load.
template <int Bug> __global__ void swap_loop(const int* x, int* y, int*) {
  if (Bug && blockIdx.x == 0 && threadIdx.x == 0) y[0] = 0;
  int mine = x[blockIdx.x * 64 + threadIdx.x], seen = y[0], expected;
  do {
    expected = seen;
    seen = atomicCAS(y, expected, expected + mine);  // at:swap_loop
  } while (seen != expected);
}
