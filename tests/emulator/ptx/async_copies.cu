// Each kernel has 64 threads and four tiles of input. It is right unless `bug` is set.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>

#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

#pragma nv_diag_suppress static_var_with_dynamic_init
#define T int(threadIdx.x)
#define SHARED(pointer) "r"(unsigned(__cvta_generic_to_shared(pointer)))
#define COPY(to, from) \
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::SHARED(to), "l"(from) : "memory")
#define COMMIT() asm volatile("cp.async.commit_group;" ::: "memory")
#define WAIT(left) asm volatile("cp.async.wait_group " #left ";" ::: "memory")
#define WAIT_ALL() asm volatile("cp.async.wait_all;" ::: "memory")

constexpr int kThreads = 64, kTiles = 4;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

__global__ void own(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  COPY(&tile[T], &x[T]);  // at:own
  if (bug != 1) COMMIT();
  if (bug != 2) WAIT(0);
  if (bug == 2) WAIT(1);
  __syncthreads();
  y[T] = tile[T];  // at:own
}

__global__ void other_warp(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  COPY(&tile[T], &x[T]);  // at:other_warp
  if (bug) __syncthreads();
  WAIT_ALL();
  if (!bug) __syncthreads();
  // The reading warp runs before the copying one has waited, or after.
  y[T] = bug && (bug == 1) != (T < 32) ? 0 : tile[T ^ 32];  // at:other_warp
}

__global__ void other_lane(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  COPY(&tile[T], &x[T]);  // at:other_lane
  __syncwarp();
  WAIT_ALL();
  if (!bug) __syncwarp();
  y[T] = tile[T ^ 1];  // at:other_lane
}

// Only the odd lanes make a second group.
__global__ void groups_of_each_lane(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  COPY(&tile[T], &x[T]);  // at:groups_of_each_lane
  COMMIT();
  if (T % 2) COMMIT();
  WAIT(1);
  y[T] = T % 2 || bug ? tile[T] : 0;  // at:groups_of_each_lane
  WAIT(0);
}

// The last iterations copy nothing, but must still make their groups.
__global__ void three_stages(int* x, int* y, int bug) {
  __shared__ int tiles[3][kThreads];
  int sum = 0;
#pragma unroll 1
  for (int n = -2; n < kTiles; ++n) {
    if (n >= 0) {
      WAIT(1);
      __syncthreads();
      sum += tiles[n % 3][63 - T];  // at:three_stages
    }
    if (n + 2 < kTiles)
      COPY(&tiles[(n + 2) % 3][T], &x[(n + 2) * kThreads + T]);  // at:three_stages
    if (n + 2 < kTiles || !bug) COMMIT();
  }
  y[T] = sum;
}

__global__ void stage_reused_early(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  int sum = 0;
  for (int n = 0; n < kTiles; ++n) {
    COPY(&tile[T], &x[n * kThreads + T]);  // at:stage_reused_early
    WAIT_ALL();
    __syncthreads();
    sum += tile[63 - T];  // at:stage_reused_early
    if (!bug) __syncthreads();
  }
  y[T] = sum;
}

__global__ void early_read_discarded(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  COPY(&tile[T], &x[T]);  // at:early_read_discarded
  int early;
  asm volatile("ld.shared.b32 %0, [%1];"
               : "=r"(early)
               : SHARED(&tile[T]));  // at:early_read_discarded
  WAIT_ALL();
  y[T] = x[bug ? early % 64 : T];
}

__global__ void destination_overwritten(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  COPY(&tile[T], &x[T]);  // at:destination_overwritten
  if (!bug) WAIT_ALL();
  if (bug < 2) tile[T] = -1;
  if (bug == 2) COPY(&tile[T], &x[kThreads + T]);
  if (bug == 3) atomicAdd(&tile[T], 1);
  WAIT_ALL();
  y[T] = tile[T];
}

__global__ void source_overwritten(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  COPY(&tile[T], &x[T]);  // at:source_overwritten
  if (!bug) WAIT_ALL();
  __syncthreads();
  x[63 - T] = -1;  // at:source_overwritten
  WAIT_ALL();
  y[T] = tile[T];
}

// The last thread's source has only two elements, and threads beyond it have none.
__global__ void zero_fill(int* x, int* y, int bug) {
  __shared__ int4 tile[kThreads];
  const int* from = x + (bug == 2) + 4 * (T + 32);
  int bytes = bug == 3 ? 20 : min(max(4 * (254 - 4 * (T + 32 - (bug == 1))), 0), 16);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::SHARED(&tile[T]), "l"(from),
               "r"(bytes));
  WAIT_ALL();
  y[T] = tile[T].x + tile[T].y + tile[T].z + tile[T].w;
}

__global__ void with_barrier(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  __shared__ Barrier barrier;
  if (T == 0) init(&barrier, kThreads);
  if (bug != 3) __syncthreads();
  int sum = 0;
  for (int n = 0; n < kTiles; ++n) {
    cuda::memcpy_async(&tile[T], &x[n * kThreads + T], cuda::aligned_size_t<4>(4), barrier);
    auto token = barrier.arrive();
    if (bug == 1) __syncthreads(), sum += tile[63 - T];
    barrier.wait(std::move(token));
    sum += tile[63 - T];
    if (bug != 2) barrier.arrive_and_wait();
  }
  y[T] = sum;
}

// The barrier orders the threads, but knows nothing of the copies.
__global__ void untracked_copy(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  __shared__ Barrier barrier;
  if (T == 0) init(&barrier, kThreads);
  __syncthreads();
  COPY(&tile[T], &x[T]);  // at:untracked_copy
  if (!bug) WAIT_ALL();
  barrier.arrive_and_wait();
  y[T] = tile[63 - T];  // at:untracked_copy
}

__global__ void write_after_arrival(int* x, int* y, int bug) {
  __shared__ int tile[kThreads];
  __shared__ Barrier barrier;
  if (T == 0) init(&barrier, kThreads);
  __syncthreads();
  if (!bug) tile[T] = x[T];
  auto token = barrier.arrive();
  if (bug) tile[T] = x[T];  // at:write_after_arrival
  barrier.wait(std::move(token));
  y[T] = tile[63 - T];  // at:write_after_arrival
}

__global__ void miscounted(int* x, int* y, int bug) {
  __shared__ unsigned long long barrier;
  if (T == 0 && bug != 2)
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::SHARED(&barrier), "r"(kThreads + bug));
  __syncthreads();
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::SHARED(&barrier) : "memory");
  asm volatile(
      "{ .reg .pred done; again: mbarrier.test_wait.parity.shared.b64 done, [%0], 0;"
      "@!done bra again; }" ::SHARED(&barrier)
      : "memory");
  y[T] = x[T];
}

__global__ void thread_pipeline(int* x, int* y, int bug) {
  __shared__ int tiles[kTiles][kThreads];
  auto pipeline = cuda::make_pipeline();
  for (int n = 0; n < kTiles; ++n) {
    pipeline.producer_acquire();
    cuda::memcpy_async(&tiles[n][T], &x[n * kThreads + T], sizeof(int), pipeline);
    pipeline.producer_commit();
  }
  y[T] = 0;
  for (int n = 0; n < kTiles; ++n) {
    pipeline.consumer_wait();
    y[T] += tiles[(n + bug) % kTiles][T];
    pipeline.consumer_release();
  }
}

// The first warp produces, and the second consumes.
__global__ void block_pipeline(int* x, int* y, int bug) {
  __shared__ int tiles[2][32];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state, 32);
  int sum = 0;
  for (int n = 0; n < 2 * kTiles; ++n) {
    if (T < 32) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&tiles[n % 2][T], &x[32 * n + T], sizeof(int), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      if (!bug) sum += tiles[n % 2][63 - T];
      pipeline.consumer_release();
      if (bug) sum += tiles[n % 2][63 - T];
    }
  }
  y[T] = sum;
}

__global__ void with_group(int* x, int* y, int bug) {
  __shared__ int tile[kTiles * kThreads];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, x, sizeof tile);  // at:with_group
  bug ? block.sync() : cg::wait(block);
  y[T] = tile[255 - T];  // at:with_group
}
