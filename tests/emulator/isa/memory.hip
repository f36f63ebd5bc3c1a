// Memory that only compiled code reaches: the stack, flat pointers, and the runtime's buffers.
#include <hip/hip_runtime.h>
// The next header needs the one before.
#include <hip/hip_cooperative_groups.h>

__device__ __noinline__ void add_to(int* at, int value) { *at += value; }

__device__ __noinline__ int sum_down(const int* below, int depth) {
  int own[3] = {};
  own[depth % 3] = *below + depth;
  return depth ? sum_down(own + depth % 3, depth - 1) + own[(depth + 1) % 3] : own[0];
}

// The calls are in a loop, so the scratch descriptor is known only at run time.
__global__ void everywhere(int* y, int rounds, int slot) {
  __shared__ int fixed[70];
  extern __shared__ int dynamic[];
  int local[5] = {}, t = threadIdx.x;
  int* const places[] = {fixed + t, dynamic + t, local + slot, y + t};
  y[t] = fixed[t] = dynamic[t] = 0;
  for (int n = 0; n < rounds; ++n) add_to(places[(n + t) % 4], n);
  int start = fixed[t] + dynamic[t] + local[slot] + y[t];
  y[t] = sum_down(&start, t % 7) + 1000 * gridDim.x * blockDim.x;
}

// The compiler swaps whole words, of which the last reaches past the end of `counts`.
__global__ void narrow_counts(unsigned short* counts, int size) {
  unsigned short seen = 0;
  while (!__hip_atomic_compare_exchange_strong(counts + threadIdx.x % size, &seen, seen + 1,
                                               __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                               __HIP_MEMORY_SCOPE_AGENT)) {
  }
}

// Only the lanes from `first` on use their value, but `tanhf` branches on all.
__global__ void discards(float* y, int first) {
  __shared__ float staged[65];
  staged[threadIdx.x + 1] = y[threadIdx.x];
  __syncthreads();
  float value = __shfl(tanhf(staged[threadIdx.x]), max(first, int(threadIdx.x)));
  if (value > 0) y[threadIdx.x] = value;
}

__global__ void talks(int size, int last) {
  volatile int* own = static_cast<int*>(malloc(size + threadIdx.x));
  own[last] = threadIdx.x;
  printf("%s %d\n", "thread", own[last]);
  free(const_cast<int*>(own));
  assert(last > 0);
}

__global__ void across_the_grid(int* y, int* work) {
  int t = blockIdx.x * blockDim.x + threadIdx.x, count = gridDim.x * blockDim.x;
  work[t] = t;
  cooperative_groups::this_grid().sync();
  y[t] = work[count - 1 - t];
}
