// Kernels that keep one of NVIDIA's rules for warps and barriers, and break it if `bug` is set.
#define ARGS const int *x, int *y, int *work, int bug
#define ALL 0xffffffffu
#define T int(threadIdx.x)
#define LANE (T % 32)

__global__ void reverse(ARGS) {
  __shared__ int staged[64];
  staged[T] = x[T];  // reverse: write
  if (!bug) __syncwarp();
  y[T] = staged[T ^ 31];  // reverse: read
}

__global__ void reverse_in_global(ARGS) {
  work[T] = x[T];
  if (!bug) __syncwarp();
  y[T] = work[T ^ 31];
}

__global__ void overwrite_after_read(ARGS) {
  __shared__ int staged[64];
  staged[T] = x[T];
  __syncthreads();
  const int other = staged[T ^ 31];
  if (!bug) __syncwarp();
  staged[T] = other;
  __syncthreads();
  y[T] = staged[T];
}

__global__ void shuffle_orders_nothing(ARGS) {
  __shared__ int staged[64];
  staged[T] = x[T];
  const int zero = __shfl_xor_sync(ALL, work[0], 1) + __ballot_sync(ALL, work[0]);
  if (!bug) __syncwarp();
  y[T] = staged[(T ^ 31) + zero];
}

__global__ void volatile_sum(ARGS) {
  __shared__ volatile int sums[128];
  sums[T] = x[T];
  sums[T + 64] = 0;
  __syncthreads();
  if (T < 32)
    for (int step = 32; step; step /= 2) {
      const int sum = sums[T] + sums[T + step];
      if (!bug) __syncwarp();
      sums[T] = sum;
      if (!bug) __syncwarp();
    }
  __syncthreads();
  y[T] = sums[0];
}

__global__ void halves(ARGS) {
  __shared__ int staged[64];
  staged[T] = x[T];
  __syncwarp(LANE < 16 ? 0xffff : 0xffff0000);
  y[T] = staged[T ^ (bug ? 31 : 15)];
}

// Lane 0 hands a value to lane 2 by way of lane 1.
__global__ void relay(ARGS) {
  __shared__ int staged[2];
  if (LANE == 0) staged[T / 32] = x[T];
  if (bug && (LANE == 1 || LANE == 2)) __syncwarp(6);
  if (LANE < 2) __syncwarp(3);
  if (!bug && (LANE == 1 || LANE == 2)) __syncwarp(6);
  y[T] = LANE == 2 ? staged[T / 32] : 0;
}

// A fence releases its own lane's writes, and those of lanes that it has synchronised with.
__global__ void publish(ARGS) {
  if (T < 32) {
    work[1 + T] = x[T];
    if (bug == 2) __threadfence();
    if (!bug) __syncwarp(LANE < 16 ? 0xffff : 0xffff0000);
    if (LANE % 16 == 0) __threadfence(), atomicAdd(work, 1);
    y[T] = 0;
    return;
  }
  if (LANE == 0) {
    while (atomicAdd(work, 0) < 2) {
    }
    __threadfence();
  }
  __syncwarp();
  y[T] = work[1 + LANE];
}

__global__ void acquire(ARGS) {
  if (T == 0) work[1] = x[5], __threadfence(), atomicExch(work, 1);
  if (T == 32) {
    while (!atomicAdd(work, 0)) {
    }
    __threadfence();
  }
  if (!bug) __syncwarp();
  y[T] = T < 32 ? 0 : work[1];
}

__global__ void harmless(ARGS) {
  __shared__ int same[2], parts[64], own[2];
  asm volatile("st.shared.u32 [%0], %1;" ::"l"(__cvta_generic_to_shared(same + T / 32)), "r"(x[1])
               : "memory");
  int sum = same[T / 32];
  parts[T] = x[T];
  if (LANE == 0) own[T / 32] = x[T];
  __syncthreads();
  int part = parts[T];
  for (int step = 16; step; step /= 2) part += __shfl_xor_sync(ALL, part, step);
  parts[T & 32] = part;
  const int only_for_lane_0 = __shfl_sync(ALL, own[T / 32], 0);
  if (LANE == 0) own[T / 32] = only_for_lane_0 + 1;
  __syncthreads();
  y[T] = sum + parts[T & 32] + own[T / 32];
}

__device__ __noinline__ void lock(int* word) {
  while (atomicCAS(word, 0, 1)) {
  }
  __threadfence();
}

__global__ void count_under_lock(ARGS) {
  for (int round = 0; round < 2; ++round) {
    lock(work);
    work[1] += x[T];
    if (bug != 1) __threadfence();
    if (bug != 2) atomicExch(work, 0);
  }
  __syncthreads();
  y[T] = work[1];
}

// Each lane waits for the next, and changes memory while it does.
__global__ void chain(ARGS) {
  if (LANE < 31)
    while (atomicAdd(work + T + 1, 0) == 0) atomicAdd(work + 64, 1);
  y[T] = x[T];
  atomicExch(work + T, 1);
}

__global__ void flag_after_syncwarp(ARGS) {
  volatile int* flag = work + T / 32;
  if (LANE == 1 && !bug) *flag = 1;
  if (LANE == 0)
    while (!*flag) {  // flag_after_syncwarp: spins
    }
  __syncwarp();  // flag_after_syncwarp: waits
  if (LANE == 1 && bug) *flag = 1;
  y[T] = x[T];
}

__device__ __noinline__ int swap(int value, unsigned mask) {
  return __shfl_xor_sync(mask, value, 1);  // swap
}

__global__ void from_branches(ARGS) {
  __shared__ int staged[64];
  int value = x[T] * 3;
  if (LANE % 2) {
    staged[T] = swap(x[T], bug == 1 ? 0x7fffffff | 1u << LANE : ALL);
    __syncwarp();
    value += staged[T ^ 1] + __reduce_add_sync(ALL, 1);
  } else if (bug == 2) {
    value = __shfl_down_sync(ALL, x[T], 1);  // from_branches: down
  } else {
    staged[T] = 2 * __shfl_xor_sync(ALL, x[T], 1);
    __syncwarp();
    value -= staged[T ^ 1] * __reduce_add_sync(ALL, 2);
  }
  y[T] = value;
}

__global__ void own_mask(ARGS) {
  y[T] = LANE < 16 ? __shfl_xor_sync(bug ? 0xff : 0xffff, x[T], 1) : 0;
}

__global__ void overlapping_masks(ARGS) {
  y[T] = __popc(__ballot_sync(LANE == 0 ? 1 : bug ? ALL : ALL - 1, 1));
}

__global__ void shuffle_or_barrier(ARGS) {
  int value = x[T];
  if (LANE < 16) value = __shfl_xor_sync(bug ? ALL : 0xffff, value, 1);
  __syncthreads();
  y[T] = value;
}

__global__ void skipped_shuffle(ARGS) {
  int value = x[T];
  if (LANE < 16) value = __shfl_xor_sync(bug ? ALL : 0xffff, value, 1);  // skipped_shuffle: waits
  y[T] = value;                                                          // skipped_shuffle: skips
}

__global__ void early_return(ARGS) {
  if (LANE >= 20) {
    y[T] = 0;
    return;
  }
  const int next = __shfl_down_sync(ALL, x[T], 1);
  y[T] = LANE < 19 || bug ? next : __popc(__activemask());
}

__global__ void return_from_loop(ARGS) {
  for (int round = 0; round < 4; ++round) {
    const int voters = __popc(__ballot_sync(ALL, 1));
    if (round == LANE % 4) {
      y[T] = voters;
      return;
    }
  }
}

__global__ void outside_the_mask(ARGS) {
  const int other = __shfl_xor_sync(LANE < 16 ? 0xffff : 0xffff0000, x[T], bug ? 31 : 15);
  y[T] = other;
}

__device__ __noinline__ void leave(int* y) {
  if (LANE % 2) {
    y[T] = -1;
    asm volatile("exit;");
  }
}

__global__ void exit_in_a_call(ARGS) {
  if (LANE < 30) leave(y);
  __syncthreads();
  y[T] = __popc(__ballot_sync(ALL, 1));
}

__global__ void divergent_barriers(ARGS) {
  if (bug == 1 ? LANE < 16 : bug == 2 ? T < 32 : true) {
    work[T] = x[T];
    __syncthreads();
    y[T] = work[63 - T];
  } else {
    atomicAdd(work + 64, 1);
    __syncthreads();
    atomicAdd(y + T, 1);
  }
}

__global__ void barrier_in_other_iterations(ARGS) {
#pragma unroll 1
  for (int round = 0; round < 2 + work[0]; ++round)
    if (round == (bug == 1 ? T % 2 : bug == 2 ? T / 32 : 0)) __syncthreads();
  y[T] = x[T];
}

// An optimiser's copies of a barrier have one source position, as those of this macro do.
#define IN_BOTH_BRANCHES(barrier)                 \
  if (LANE % 3)                                   \
    work[T] = x[T], barrier, y[T] = work[63 - T]; \
  else                                            \
    atomicAdd(work + T, x[T]), barrier, y[T] = atomicAdd(work + 63 - T, 0);

__global__ void copied_barrier(ARGS){IN_BOTH_BRANCHES(__syncthreads())}

__global__ void unaligned_barriers(ARGS) {
  if (LANE % 3) {
    work[T] = x[T];
    __barrier_sync(0);
    y[T] = work[63 - T];
  } else {
    atomicAdd(work + T, x[T]);
    __barrier_sync(0);
    y[T] = atomicAdd(work + 63 - T, 0);
  }
}

__global__ void reducing_barriers(ARGS) {
  if (T >= 50) {
    y[T] = 0;
    return;
  }
  work[T] = x[T];
  const int count = __syncthreads_count(T % 5 == 0), all = __syncthreads_and(T < 50);
  y[T] = work[49 - T] + 100 * count + 2 * all + 4 * __syncthreads_and(T) +
         8 * __syncthreads_or(T == 40);
}

// Warp 0 hands three values to warp 1, through one slot for each lane.
__global__ void producer_and_consumer(ARGS) {
  __shared__ int slots[32];
  int sum = 0;
  for (int round = 1; round <= 3; ++round)
    if (T < 32) {
      if (bug != 1) slots[T] = round * x[T];
      asm volatile("bar.arrive 1, %0;" ::"r"(bug == 2 ? 32 + 64 : bug == 3 ? 48 : 64) : "memory");
      if (bug == 1) slots[T] = round * x[T];
      asm volatile("bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sum += slots[63 - T];
      if (bug != 4) asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  y[T] = sum;
}

__global__ void barrier_of_one_warp(ARGS) {
  work[T] = x[T];
  asm volatile("bar.sync %0, %1;" ::"r"(1 + T / 32), "r"(bug == 2 ? 96 : 32) : "memory");
  y[T] = work[T ^ (bug ? 63 : 31)];
}

__global__ void count_in_a_volatile(int* lock, volatile int* count) {
  while (atomicCAS(lock, 0, 1)) {
  }
  __threadfence();
  *count = *count + 1;
  __threadfence();
  atomicExch(lock, 0);
}

// Each step has an action and an operand for each thread; see test_lane_orders.py.
__global__ void follow_script(const int* actions, const int* operands, int steps, int* global,
                              int* y) {
  __shared__ int shared[128];
  shared[T] = shared[T + 64] = 0;
  __syncthreads();
  int *cells = global ? global : shared, sum = 0;
  for (int step = 0; step < steps; ++step) {
    const int action = actions[step], operand = operands[64 * step + T];
    if (action == 0 && operand >= 0) sum += cells[operand];
    if (action == 1 && operand >= 0) cells[operand] = 1 + T + 64 * step;
    if (action == 2) __syncwarp(operand);
    if (action == 3) __syncthreads();
  }
  y[T] = sum;
}
