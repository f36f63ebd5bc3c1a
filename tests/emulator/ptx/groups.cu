// NVIDIA's own libraries for warps and blocks. Each kernel is launched as two blocks of 128.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cub/block/block_exchange.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/atomic>

namespace cg = cooperative_groups;
#define ARGS const int *x, int *y, int *work
#define I (blockIdx.x * 128 + threadIdx.x)

__global__ void tiles(ARGS) {
  __shared__ int staged[128];
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  staged[threadIdx.x] = cg::inclusive_scan(tile, x[I]);
  tile.sync();
  y[I] = staged[threadIdx.x ^ 7] + int(cg::reduce(tile, float(x[I]), cg::greater<float>()));
}

__global__ void tiles_of_two_warps(ARGS) {
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  work[I] = cg::reduce(tile, x[I], cg::plus<int>()) + cg::exclusive_scan(tile, x[I]);
  tile.sync();
  y[I] = work[I ^ 63];
}

__global__ void coalesced(ARGS) {
  int result = 0;
  if (x[I] % 3 == 0) {
    const auto group = cg::coalesced_threads();
    result = cg::inclusive_scan(group, x[I]) + 1000 * group.size();
  }
  y[I] = result;
}

__global__ void labelled(ARGS) {
  const auto group =
      cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), x[I] % 3);
  y[I] = cg::reduce(group, x[I], cg::plus<int>());
}

__global__ void grid_sync(ARGS) {
  const auto grid = cg::this_grid();
  work[I] = x[I];
  grid.sync();
  const int other = work[255 - I];
  grid.sync();
  work[I] = 2 * other;
  grid.sync();
  y[I] = work[I ^ 128];
}

__global__ void grid_rank(ARGS) {
  y[I] = cg::this_grid().thread_rank() + cg::this_grid().is_valid();
}

template <class Reduce> __device__ int total(int value) {
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Sum(value);
}

__global__ void block_reduce(ARGS) {
  const int sum =
      total<cub::BlockReduce<int, 128>>(x[I]) +
      total<cub::BlockReduce<int, 128, cub::BLOCK_REDUCE_RAKING>>(x[I]) +
      total<cub::BlockReduce<int, 128, cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>>(x[I]);
  y[I] = threadIdx.x ? 0 : sum;
}

template <class Scan> __device__ int prefix(int value) {
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).ExclusiveSum(value, value);
  return value;
}

__global__ void block_scan(ARGS) {
  y[I] = prefix<cub::BlockScan<int, 128>>(x[I]) +
         prefix<cub::BlockScan<int, 128, cub::BLOCK_SCAN_WARP_SCANS>>(x[I]);
}

__global__ void block_sort(ARGS) {
  using Sort = cub::BlockRadixSort<int, 128, 1>;
  __shared__ Sort::TempStorage storage;
  int keys[] = {x[I]};
  Sort(storage).Sort(keys, 0, 8);
  y[I] = keys[0];
}

__global__ void warp_exchange(ARGS) {
  using Exchange = cub::BlockExchange<int, 128, 2>;
  __shared__ Exchange::TempStorage storage;
  int items[] = {x[I], -x[I]};
  Exchange(storage).BlockedToWarpStriped(items, items);
  y[I] = items[1];
}

// A logical warp whose size is no power of two goes through shared memory.
__global__ void logical_warps(ARGS) {
  using Scan = cub::WarpScan<int, 16>;
  using Reduce = cub::WarpReduce<int, 7>;
  __shared__ Scan::TempStorage scans[8];
  __shared__ Reduce::TempStorage sums[4];
  int scanned, sum = 0;
  Scan(scans[threadIdx.x / 16]).InclusiveSum(x[I], scanned);
  if (threadIdx.x % 32 < 7) sum = Reduce(sums[threadIdx.x / 32]).Sum(x[I]);
  y[I] = scanned + (threadIdx.x % 32 ? 0 : sum);
}

// Each thread waits for the one after it, and adds to its sum.
__global__ void atomics(ARGS) {
  using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
  int sum = x[I];
  if (threadIdx.x < 127) {
    while (!Flag(work[I + 1]).load(cuda::memory_order_acquire)) {
    }
    sum += y[I + 1];
  }
  y[I] = sum;
  Flag(work[I]).store(1, cuda::memory_order_release);
}
