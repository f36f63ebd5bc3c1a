// Races that leave every value right, and right kernels that look like them. `bug` 0 is right.
// Each runs as 4 blocks of 128 threads, with x all ones and `work` all zeros, and gives y[0] = 3.
// A finding must cite the lines marked with its kernel's name.
#include <hip/hip_runtime.h>

#define PARAMETERS const int *x, int *y, int *work, int *scratch, int bug

using Volatile = volatile int*;

__device__ Volatile as_volatile(int* at) { return at; }
__device__ bool is_first() { return threadIdx.x == 0 && blockIdx.x == 0; }
__device__ int load(int* at) {
  return __hip_atomic_load(at, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
__device__ void store(int* at, int value) {
  __hip_atomic_store(at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
// `bug` 1 leaves the fence out, and 2 narrows it.
__device__ void fence(int bug) {
  if (bug == 0) __threadfence();
  if (bug == 2) __threadfence_block();
}
__device__ bool is_last(int* tickets) { return atomicAdd(tickets, 1) == gridDim.x - 1; }

// Stores of equal values.

__global__ void stores_what_is_there(PARAMETERS) {
  __shared__ int cells[128];
  cells[threadIdx.x] = 1;
  __syncthreads();
  cells[threadIdx.x] = x[threadIdx.x];  // at:stores_what_is_there
  if (!bug) __syncthreads();
  y[blockIdx.x] = 2 + cells[127 - threadIdx.x];  // at:stores_what_is_there
}

__global__ void adds_zero_by_chance(PARAMETERS) {
  if (is_first()) y[0] = 3 + work[0];                               // at:adds_zero_by_chance
  if (blockIdx.x == 3) atomicAdd(work + !bug, x[threadIdx.x] - 1);  // at:adds_zero_by_chance
}

__global__ void lanes_count(PARAMETERS) {
  if (blockIdx.x > 0 || threadIdx.x >= 1 + bug) return;
  work[x[threadIdx.x]] += 1;  // at:lanes_count
  y[0] = 3;
}

__global__ void lanes_count_through_alias(PARAMETERS) {
  if (blockIdx.x > 0 || threadIdx.x >= 2) return;
  work[x[0] + !bug] = work[x[1]] + 1;  // at:lanes_count_through_alias
  y[0] = 3;
}

__device__ __noinline__ int successor(int value) { return value + 1; }

__global__ void lanes_count_through_call(PARAMETERS) {
  if (blockIdx.x > 0 || threadIdx.x >= 1 + bug) return;
  *as_volatile(work) = successor(*as_volatile(work));  // at:lanes_count_through_call
  y[0] = 3;
}

__global__ void waves_count_across_barrier(PARAMETERS) {
  __shared__ int count;
  if (threadIdx.x == 0) count = x[0];
  __syncthreads();
  int before = count;
  __syncthreads();
  if (threadIdx.x == 0 || (bug && threadIdx.x == 64))
    count = before + 2;  // at:waves_count_across_barrier
  __syncthreads();
  y[blockIdx.x] = count;
}

__global__ void all_refill_a_scalar(PARAMETERS) {
  __shared__ int scale, pair[2];
  int sum = 0;
  pair[0] = 0;
  __syncthreads();
#pragma nounroll
  for (int step = 0; step < 3 * x[0]; ++step) {
    scale = x[step];
    __syncthreads();
    sum += scale;
    pair[1 - step % 2] = pair[step % 2] + 1;
    __syncthreads();
  }
  y[blockIdx.x] = sum;
  scratch[blockIdx.x] = pair[1];
}

// Every lane stores its wave's sum, in cells that it has read before.
__global__ void reuses_reduction_cells(PARAMETERS) {
  __shared__ int cells[4];
  int value = x[threadIdx.x];
  for (int round = 0; round < 2 * x[0]; ++round) {
    for (int step = warpSize / 2; step; step /= 2) value = max(value, __shfl_xor(value, step));
    cells[threadIdx.x / warpSize] = value;
    __syncthreads();
    value = cells[threadIdx.x % 2] + 1;
    __syncthreads();
  }
  if (threadIdx.x == 0) y[blockIdx.x] = value;
}

__global__ void counts_through_table(PARAMETERS) {
  if (blockIdx.x > 0 || threadIdx.x >= 1 + bug) return;
  work[x[threadIdx.x]] = x[work[x[threadIdx.x]]];  // at:counts_through_table
  y[0] = 3;
}

__global__ void stores_back_atomically(PARAMETERS) {
  if (threadIdx.x) return;
  int* count = work + (bug ? 0 : blockIdx.x);
  store(count, load(count) + 1);  // at:stores_back_atomically
  y[blockIdx.x] = 3;
}

__global__ void exchanges_back(PARAMETERS) {
  if (threadIdx.x) return;
  int* count = work + (bug ? 0 : blockIdx.x);
  atomicExch(count, atomicAdd(count, 0) + 1);  // at:exchanges_back
  y[blockIdx.x] = 3;
}

__global__ void swaps_once(PARAMETERS) {
  if (threadIdx.x) return;
  y[blockIdx.x] = 3;
  if (!bug) return;
  int old = *work;                // at:swaps_once
  atomicCAS(work, old, old + 1);  // at:swaps_once
}

__global__ void wave_scope(PARAMETERS) {
  int* count = work + 2 * blockIdx.x + (bug ? 0 : threadIdx.x / 64);
  if (threadIdx.x % 64 >= 32) return;
  __hip_atomic_fetch_add(count, 1, 0, __HIP_MEMORY_SCOPE_WAVEFRONT);  // at:wave_scope
  if (threadIdx.x == 0) y[blockIdx.x] = 3;
}

__global__ void takes_turns(PARAMETERS) {
  if (threadIdx.x) return;
  while (load(work) != blockIdx.x) {
  }
  store(work, load(work) + 1);
  y[blockIdx.x] = 3;
}

// Hand-overs.

__global__ void walks_list(PARAMETERS) {
  if (threadIdx.x || blockIdx.x > 1) return;
  if (blockIdx.x == 1) {
    for (int n = 1; n < 3; ++n) as_volatile(work)[n] = n + 1;  // at:walks_list
    fence(bug);
    return store(work, 1);
  }
  while (!load(work)) {
  }
  int n = 1;
  for (int next; (next = as_volatile(work)[n]) > 0;) n = next;
  y[0] = n;
}

__global__ void finds_roots(PARAMETERS) {
  if (threadIdx.x % 64) return;
  int root = 2 * blockIdx.x + threadIdx.x / 64 + 1;
  atomicCAS(work + root, 0, root - 1);
  for (int next; (next = as_volatile(work)[root]) > 0;) root = next;
  scratch[2 * blockIdx.x + threadIdx.x / 64] = root;
  y[blockIdx.x] = 3;
}

__global__ void sequence_lock(PARAMETERS) {
  Volatile version = work, pair = work + 1;
  if (threadIdx.x) return;
  for (int i = 1; blockIdx.x == 1 && i < 4; ++i) {
    *version = 2 * i - 1;
    __threadfence();
    pair[0] = i, pair[1] = i;
    __threadfence();
    *version = 2 * i;
  }
  int seen, difference;
  do {
    seen = *version;
    __threadfence();
    difference = pair[0] - pair[1];
    __threadfence();
  } while (seen & 1 || seen != *version);
  y[blockIdx.x] = 3 + difference;
}

__global__ void reads_lds_count(PARAMETERS) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);  // at:reads_lds_count
  if (!bug) __syncthreads();
  if (threadIdx.x == 127) y[blockIdx.x] = *as_volatile(&count) - 125;  // at:reads_lds_count
}

__global__ void tests_flag_once(PARAMETERS) {
  if (threadIdx.x) return;
  y[blockIdx.x] = 3;
  if (blockIdx.x == 0) {
    store(scratch, 3);  // at:tests_flag_once
    fence(bug);
    return store(work, 1);
  }
  if (load(work)) y[blockIdx.x] = load(scratch);  // at:tests_flag_once
}

__global__ void reader_comes_first(PARAMETERS) {
  if (threadIdx.x) return;
  y[blockIdx.x] = 3;
  if (blockIdx.x == gridDim.x - 1) {
    *scratch = 3;  // at:reader_comes_first
    fence(bug);
    store(work, 1);
  }
  if (blockIdx.x > 0 || !load(work)) return;
  __threadfence();
  y[0] = *scratch;  // at:reader_comes_first
}

__global__ void reader_has_no_fence(PARAMETERS) {
  if (threadIdx.x) return;
  scratch[blockIdx.x] = 1;  // at:reader_has_no_fence
  __threadfence();
  if (!is_last(work)) return;
  fence(bug);
  y[0] = 1 + scratch[0] + scratch[3];  // at:reader_has_no_fence
}

__global__ void volatile_partials(PARAMETERS) {
  if (threadIdx.x == 64) as_volatile(scratch)[blockIdx.x] = 1;  // at:volatile_partials
  fence(bug);
  __syncthreads();
  if (threadIdx.x || !is_last(work)) return;
  int sum = -1;
  for (int b = 0; b < gridDim.x; ++b) sum += as_volatile(scratch)[b];  // at:volatile_partials
  y[0] = sum;
}

__global__ void only_branches_on_data(PARAMETERS) {
  if (threadIdx.x) return;
  as_volatile(scratch)[blockIdx.x] = blockIdx.x;  // at:only_branches_on_data
  fence(bug);
  if (!is_last(work)) return;
  int b = 0;
  while (as_volatile(scratch)[b] != 3) ++b;  // at:only_branches_on_data
  y[0] = b;
}

__global__ void plain_data_volatile_reader(PARAMETERS) {
  if (threadIdx.x) return;
  scratch[blockIdx.x] = 1;  // at:plain_data_volatile_reader
  fence(bug);
  if (is_last(work)) y[0] = 1 + as_volatile(scratch)[0] + as_volatile(scratch)[3];
}

__global__ void atomic_sum(PARAMETERS) {
  if (threadIdx.x) return;
  atomicAdd(work + 1, 1);  // at:atomic_sum
  fence(bug);
  if (is_last(work)) y[0] = load(work + 1) - 1;
}

__global__ void atomic_sum_taken(PARAMETERS) {
  if (threadIdx.x) return;
  atomicAdd(work + 1, 1);  // at:atomic_sum_taken
  fence(bug);
  if (is_last(work)) y[0] = atomicExch(work + 1, 0) - 1;
}

// HIP 5 gives these two a relaxed ordering that LLVM's upgrade of old IR takes for seq_cst.
__global__ void ticket_by_increment(PARAMETERS) {
  if (threadIdx.x) return;
  scratch[blockIdx.x] = 1;  // at:ticket_by_increment
  fence(bug);
  if (atomicInc((unsigned*)work, 3) != 3) return;
  __threadfence();
  y[0] = scratch[0] + scratch[1] + scratch[2] * scratch[3];  // at:ticket_by_increment
}

__global__ void ticket_by_decrement(PARAMETERS) {
  if (threadIdx.x) return;
  scratch[blockIdx.x] = 1;  // at:ticket_by_decrement
  fence(bug);
  if (atomicDec((unsigned*)work, 3) != 1) return;
  __threadfence();
  y[0] = scratch[0] + scratch[1] + scratch[2] * scratch[3];  // at:ticket_by_decrement
}

__global__ void volatile_lock(PARAMETERS) {
  if (threadIdx.x) return;
  while (atomicCAS(work, 0, 1)) {
  }
  int count = as_volatile(work)[1];
  as_volatile(work)[1] = count + 1;  // at:volatile_lock
  if (count == 3) y[0] = count;
  fence(bug);
  *as_volatile(work) = 0;
}

__global__ void overwrites_under_lock(PARAMETERS) {
  if (threadIdx.x) return;
  while (atomicExch(work, 1)) {
  }
  fence(bug);
  *as_volatile(scratch) = blockIdx.x;  // at:overwrites_under_lock
  y[blockIdx.x] = 3;
  __threadfence();
  atomicExch(work, 0);
}

// The consumer has no fence at all.
__global__ void ring(PARAMETERS) {
  Volatile full = work, slot = scratch;
  if (threadIdx.x || blockIdx.x > 1) return;
  int sum = 0;
  for (int step = 0; step < 3; ++step) {
    while (*full != 1 - blockIdx.x) {
    }
    if (blockIdx.x == 1) {
      *slot = step;  // at:ring
      fence(bug);
    } else {
      sum += *slot;  // at:ring
    }
    *full = blockIdx.x;
  }
  y[blockIdx.x] = sum;
}

__global__ void volatile_maximum(PARAMETERS) {
  int mine = blockIdx.x;
  if (threadIdx.x) return;
  y[blockIdx.x] = 3;
  if (mine <= *as_volatile(work)) return;
  if (bug)
    *as_volatile(work) = mine;  // at:volatile_maximum
  else
    atomicMax(work, mine);
}

__global__ void branches_on_volatile_lds(PARAMETERS) {
  __shared__ volatile int cells[128];
  cells[threadIdx.x] = 1;
  __syncthreads();
  cells[threadIdx.x] = x[threadIdx.x];  // at:branches_on_volatile_lds
  if (!bug) __syncthreads();
  if (cells[127 - threadIdx.x]) y[blockIdx.x] = 3;  // at:branches_on_volatile_lds
}

__global__ void completes_stores_by_waiting(PARAMETERS) {
  if (threadIdx.x) return;
  store(scratch + blockIdx.x, 1);  // at:completes_stores_by_waiting
#ifdef __GFX9__
  if (!bug) __builtin_amdgcn_s_waitcnt(0x0f70);
#else
  if (!bug) asm volatile("s_waitcnt_vscnt null, 0");
#endif
  if (is_last(work)) y[0] = 1 + load(scratch) + load(scratch + 3);
}

// The value travels in the flag's own word.
__global__ void polls_packed_word(PARAMETERS) {
  if (threadIdx.x) return;
  int seen = blockIdx.x == 3 ? 1 : as_volatile(work)[blockIdx.x + 1];
  while (!(seen & 1)) {
    __builtin_amdgcn_s_sleep(1);
    seen = as_volatile(work)[blockIdx.x + 1];
  }
  as_volatile(work)[blockIdx.x] = seen + 2;
  y[blockIdx.x] = seen / 2;
}

__device__ __noinline__ int read_flag(Volatile flag) { return *flag; }

__global__ void polls_through_lds_and_call(PARAMETERS) {
  __shared__ int seen;
  if (blockIdx.x == 3 && threadIdx.x == 0) *as_volatile(work) = 3;
  int value;
  do {
    if (threadIdx.x == 0) seen = read_flag(work);
    __syncthreads();
    value = seen;
    __syncthreads();
  } while (!value);
  y[blockIdx.x] = value;
}

__global__ void polls_every_flag(PARAMETERS) {
  if (threadIdx.x) return;
  as_volatile(work)[blockIdx.x] = 1;
  int count;
  do {
    count = 0;
    for (int b = 0; b < gridDim.x; ++b) count += as_volatile(work)[b];
  } while (count < gridDim.x);
  y[blockIdx.x] = count - 1;
}

__global__ void looks_once(PARAMETERS) {
  if (threadIdx.x) return;
  scratch[blockIdx.x] = 3;
  __threadfence();
  as_volatile(work)[blockIdx.x] = 1;
  int other = (blockIdx.x + 3) % 4, value = 3;
  if (as_volatile(work)[other]) {
    __threadfence();
    value = scratch[other];
  }
  y[blockIdx.x] = value;
}

__global__ void marks_visited(PARAMETERS) {
  Volatile visited = work + 1;
  for (int item; (item = atomicAdd(work, 1)) < 2000;) {
    if (!visited[item % 7]) visited[item % 7] = 1;
    if (item > load(work + 8)) atomicMax(work + 8, item);
  }
  y[blockIdx.x] = 3;
}

// Barriers and loops.

__global__ void lanes_skip_barrier(PARAMETERS) {
  __shared__ int cells[128];
  cells[threadIdx.x] = 3 * x[threadIdx.x];  // at:lanes_skip_barrier
  if (threadIdx.x % 2 >= bug) __syncthreads();
  y[blockIdx.x] = cells[127 - threadIdx.x];  // at:lanes_skip_barrier
}

__global__ void lanes_return_early(PARAMETERS) {
  __shared__ int cells[128];
  cells[threadIdx.x] = 3 * x[threadIdx.x];
  if (threadIdx.x % 2) return;
  __syncthreads();
  y[blockIdx.x] = cells[127 - threadIdx.x];
}

__global__ void skips_iteration(PARAMETERS) {
#pragma nounroll
  for (int step = 0; step < 3 * x[0]; ++step)
    if (bug != 1 || step != 1 || threadIdx.x < 64) __syncthreads();
  if (bug == 2)
    for (int step = 0; step < 3; ++step)
      if (step != threadIdx.x / 64) __syncthreads();
  y[blockIdx.x] = 3;
}

// Only the first wave of a block spins, so the waves take different numbers of back edges.
__global__ void spins_in_loop(PARAMETERS) {
  for (int step = 0; step < 3 * x[0]; ++step) {
    while (threadIdx.x == 0 && load(work) != 4 * step + blockIdx.x) {
    }
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(work, 1);
  }
  y[blockIdx.x] = 3;
}

__global__ void waits_and_counts(PARAMETERS) {
  if (threadIdx.x) return;
  if (blockIdx.x == 3) store(work + bug, 1);
  while (!load(work)) atomicAdd(y + 1, 1);
  if (blockIdx.x == 0) y[0] = 3;
}

__global__ void never_steps(PARAMETERS) {
  if (!is_first()) return;
  for (int i = 0; i < 3; i += !bug)
    for (int j = 0; j < 1000 * x[0]; ++j) atomicAdd(work + j % 4, work[4] + 1);
  y[0] = 3;
}

__global__ void repeats_inner_loop(PARAMETERS) {
  if (!is_first()) return;
  for (int n = x[0] * 3; load(work) < 300000;)
    for (int j = 0; j < n; ++j) atomicAdd(work, 1);
  y[0] = 3;
}
