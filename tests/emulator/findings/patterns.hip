// Kernels whose bug hides on a kind schedule, and right ones that look wrong. `bug` 0 is right.
// A finding must cite the lines marked with its kernel's name. `work` starts as zeros.
#include <hip/hip_runtime.h>

#define PARAMETERS const int *x, int *y, int *work, int *scratch, int bug

__device__ int peek(int* at) { return atomicOr(at, 0); }

__device__ void signal(int* flag, int value) {
  __threadfence();
  atomicExch(flag, value);
}

__device__ void grid_barrier(int* arrived, int goal) {
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(arrived, 1);
    while (peek(arrived) < goal) {
    }
    __threadfence();
  }
  __syncthreads();
}

__device__ void wave_sync() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "wavefront"); }

// A block that wakes late has acquired its neighbour's next step too.
__global__ void iterates(PARAMETERS) {
  int b = blockIdx.x, goal = 0, seen = 0;
  for (int step = 0; step < 3; ++step) {
    scratch[b] = step;  // at:iterates
    grid_barrier(work, goal += gridDim.x);
    seen += scratch[(b + 1) % gridDim.x];  // at:iterates
    if (!bug) grid_barrier(work, goal += gridDim.x);
  }
  y[b] = seen;
}

__global__ void waits_for_too_few(PARAMETERS) {
  int b = blockIdx.x;
  if (threadIdx.x != 0) return;
  if (b < 3) {
    scratch[b] = 1;  // at:waits_for_too_few
    __threadfence();
    atomicAdd(work, 1);
    return;
  }
  while (peek(work) < 3 - bug) {
  }
  __threadfence();
  y[0] = scratch[0] + scratch[1] + scratch[2];  // at:waits_for_too_few
}

// Blocks that run in order only ever meet a finished prefix.
__global__ void unfenced_aggregate(PARAMETERS) {
  int b = blockIdx.x, *aggregates = scratch, *prefixes = scratch + 8, sum = 1;
  if (threadIdx.x != 0) return;
  aggregates[b] = 1;  // at:unfenced_aggregate
  if (!bug) __threadfence();
  atomicExch(work + b, 1);
  for (int back = b - 1, state = 0; back >= 0 && state != 2; --back) {
    while (!(state = peek(work + back))) {
    }
    __threadfence();
    sum += state == 2 ? prefixes[back] : aggregates[back];  // at:unfenced_aggregate
  }
  prefixes[b] = sum;
  signal(work + b, 2);
  if (b == 3) y[0] = sum - 1;
}

__global__ void overruns_consumer(PARAMETERS) {
  __shared__ int slot, full, empty;
  if (threadIdx.x == 0) full = empty = 0;
  __syncthreads();
  int sum = 0;
  for (int step = 0; step < 3; ++step) {
    if (threadIdx.x == 0) {
      while (!bug && peek(&empty) < step) {
      }
      __threadfence_block();
      slot = step;  // at:overruns_consumer
      signal(&full, step + 1);
    } else if (threadIdx.x == 64) {
      while (peek(&full) <= step) {
      }
      __threadfence_block();
      sum += slot;  // at:overruns_consumer
      signal(&empty, step + 1);
    }
  }
  if (threadIdx.x == 64) y[blockIdx.x] = sum;
}

// The last block by index need not draw the last ticket.
__global__ void resets_tickets(PARAMETERS) {
  __shared__ int ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(work, 1);  // at:resets_tickets
  __syncthreads();
  if (threadIdx.x != 64) return;
  y[ticket] = 3;
  if (bug ? blockIdx.x == 3 : ticket == 3) work[0] = 0;  // at:resets_tickets
}

__global__ void lock_order(PARAMETERS) {
  if (threadIdx.x != 0) return;
  int *first = work + bug * (blockIdx.x % 2), *second = work + 1 - bug * (blockIdx.x % 2);
  while (atomicCAS(first, 0, 1)) {
  }
  while (atomicCAS(second, 0, 1)) {  // at:lock_order
  }
  __threadfence();
  y[0] = work[2]++;
  signal(second, 0);
  signal(first, 0);
}

// Two blocks that take strict turns retry for ever.
__global__ void tries_two_locks(PARAMETERS) {
  if (threadIdx.x != 0) return;
  int *first = work + blockIdx.x % 2, *second = work + 1 - blockIdx.x % 2;
  while (true) {
    if (atomicCAS(first, 0, 1)) continue;
    if (!atomicCAS(second, 0, 1)) break;
    atomicExch(first, 0);
  }
  __threadfence();
  y[0] = work[2]++;
  signal(second, 0);
  signal(first, 0);
}

// Several lanes of the first wave overwrite the zero before the second wave writes.
__global__ void clears_late(PARAMETERS) {
  __shared__ int found;
  if (threadIdx.x == 0) found = 0;  // at:clears_late
  if (!bug) __syncthreads();
  if (x[threadIdx.x]) found = 3;  // at:clears_late
  __syncthreads();
  y[blockIdx.x] = found;
}

__global__ void volatile_exchange(PARAMETERS) {
  __shared__ volatile int cells[128];
  cells[threadIdx.x] = 3;  // at:volatile_exchange
  if (!bug) __syncthreads();
  y[blockIdx.x] = cells[threadIdx.x / 2];  // at:volatile_exchange
}

__global__ void volatile_mailbox(PARAMETERS) {
  __shared__ volatile int letter, is_full;
  if (threadIdx.x == 0) is_full = 0;
  __syncthreads();
  if (threadIdx.x == 0) {
    letter = 3;  // at:volatile_mailbox
    if (!bug) __threadfence_block();
    is_full = 1;
  }
  if (threadIdx.x != 64) return;
  while (!is_full) {
  }
  y[blockIdx.x] = letter;
}

// The upper lanes add up their neighbours' cells, and only the first lane's sum is kept.
__global__ void overhanging_sum(PARAMETERS) {
  __shared__ int sums[128 + 16];
  int t = threadIdx.x, sum = x[t];
  if (t < 16) sums[128 + t] = 0;
  __syncthreads();
  sums[t] = sum;
  for (int d = 16; d; d /= 2) {
    wave_sync();
    sums[t] = sum += sums[t + d];  // at:overhanging_sum
  }
  wave_sync();
  if (t == 63 * bug) y[blockIdx.x] = sums[t] - 29;
}

__global__ void swaps_unset_word(PARAMETERS) {
  if (threadIdx.x || blockIdx.x) return;
  if (!bug) scratch[0] = 0;
  atomicCAS(scratch, 0, 3);  // at:swaps_unset_word
  y[0] = scratch[0];
}

__global__ void expects_unset_word(PARAMETERS) {
  if (threadIdx.x || blockIdx.x) return;
  if (!bug) scratch[0] = 0;
  atomicCAS(work, scratch[0], 3);  // at:expects_unset_word
  y[0] = work[0];
}

// The recent compiler keeps this array in a vector.
__global__ void past_small_array(PARAMETERS) {
  int parts[4] = {};
  parts[x[0] + 2 + bug] = 3;
  y[blockIdx.x] = parts[0] + parts[1] + parts[2] + parts[3];
}

__global__ void past_table(PARAMETERS) {
  const int table[5] = {2, 7, 1, 8, 3};
  y[blockIdx.x] = table[x[0] + 3 + bug];  // at:past_table
}

__global__ void two_barriers(PARAMETERS) {
  if (threadIdx.x < 64 * bug) __syncthreads();  // at:two_barriers
  y[blockIdx.x] = 3;
  __syncthreads();  // at:two_barriers
}

__global__ void waits_without_signal(PARAMETERS) {
#ifdef __GFX12__
  if (!bug) __builtin_amdgcn_s_barrier_signal(-1);
  y[blockIdx.x] = 3;
  __builtin_amdgcn_s_barrier_wait(-1);  // at:waits_without_signal
#endif
}

// Only what comes before the signal is ordered.
__global__ void split_barrier(PARAMETERS) {
#ifdef __GFX12__
  __shared__ int cells[2][128];
  int t = threadIdx.x, sum = 0;
  for (int step = 0; step < 3; ++step) {
    cells[0][t] = step;
    __builtin_amdgcn_s_barrier_signal(-1);
    cells[1][t] = step;  // at:split_barrier
    __builtin_amdgcn_s_barrier_wait(-1);
    sum += cells[bug][127 - t];  // at:split_barrier
    __syncthreads();
  }
  y[blockIdx.x] = sum;
#endif
}

__global__ void broadcasts(PARAMETERS) {
  int value;
  if (threadIdx.x % warpSize == 0) value = atomicOr(work, 0) + 3;
  y[blockIdx.x] = __shfl(value, 0);
}
