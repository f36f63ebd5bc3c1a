#include <hip/hip_runtime.h>
// After the runtime, which it needs.
#include <hip/hip_cooperative_groups.h>

namespace cg = cooperative_groups;

__global__ void block_reverse(const int* x, int* y, bool waits) {
  __shared__ int staged[128];
  const cg::thread_block block = cg::this_thread_block();
  staged[block.thread_rank()] = x[block.thread_rank()];  // at:block_reverse
  if (waits) block.sync();
  y[block.thread_rank()] = staged[block.size() - 1 - block.thread_rank()];  // at:block_reverse
}

__global__ void tile_sums(const int* x, int* y) {
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  int sum = x[threadIdx.x];
  for (int by = tile.size() / 2; by; by /= 2) sum += tile.shfl_down(sum, by);
  tile.sync();
  y[threadIdx.x] = tile.shfl(sum, 0) + 1000 * tile.thread_rank();
}

// A tile that is smaller than a wave is in lockstep, and so needs no barrier.
__global__ void tile_reverse(const int* x, int* y, int size) {
  __shared__ int staged[128];
  const cg::thread_group tile = cg::tiled_partition(cg::this_thread_block(), size);
  staged[threadIdx.x] = x[threadIdx.x];
  tile.sync();
  y[threadIdx.x] = staged[threadIdx.x + tile.size() - 1 - 2 * tile.thread_rank()];
}

// The threads with odd values number themselves, with one atomic a wave.
__global__ void compact(const int* x, int* y, int* count) {
  if (!(x[threadIdx.x] & 1)) return;
  const cg::coalesced_group odd = cg::coalesced_threads();
  int first = 0;
  if (odd.thread_rank() == 0) first = atomicAdd(count, odd.size());
  y[odd.shfl(first, 0) + odd.thread_rank()] = x[threadIdx.x];
}

// Each round takes the value of the next block's thread. Bugs 1 and 2 each omit a sync.
__global__ void rotate(int* x, int rounds, int bug) {
  const cg::grid_group grid = cg::this_grid();
  for (int round = 0; round < rounds; ++round) {
    const int next = x[(grid.thread_rank() + blockDim.x) % grid.size()];  // at:rotate
    if (bug != 1) grid.sync();
    x[grid.thread_rank()] = next + 1;  // at:rotate
    if (bug == 3 && blockIdx.x == 1) return;
    if (bug != 2) grid.sync();
  }
}

// Bug 1 writes after the signal, and bug 2 reads before the wait.
__global__ void split_barrier(const int* x, int* y, int bug) {
#ifdef __GFX12__
  __shared__ int staged[128];
  const int t = threadIdx.x;
  int other;
  if (bug != 1) staged[t] = x[t];
  __builtin_amdgcn_s_barrier_signal(-1);
  if (bug == 1) staged[t] = x[t];
  if (bug == 2) other = staged[127 - t];
  y[128 + t] = x[t];
  __builtin_amdgcn_s_barrier_wait(-1);
  if (bug != 2) other = staged[127 - t];
  asm volatile("s_wait_dscnt 0x0\n s_barrier_signal -1\n s_barrier_wait -1" ::: "memory");
  staged[t] = other;
  y[t] = static_cast<volatile int*>(staged)[t];
#endif
}
