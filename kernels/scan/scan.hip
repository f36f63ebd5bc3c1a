#include <hip/hip_runtime.h>

// What a tile has published so far: nothing, its own total, or the total up to its end.
enum Status : unsigned { Nothing, Total, Prefix };

// `sums` holds a Total and a Prefix for each tile. `status` and `tickets` start as zeros.
template <class Acc> struct Progress {
  Acc* sums;
  unsigned *status, *tickets;

  __device__ Acc& sum(int tile, unsigned kind) { return sums[2 * tile + kind - Total]; }

  __device__ void publish(int tile, Status kind, Acc value) {
    sum(tile, kind) = value;
    __threadfence();
    atomicExch(&status[tile], kind);
  }

  // The sum of all earlier tiles. Every wait ends: a tile with a lower ticket is already running,
  // and publishes its Total before it waits for anything.
  __device__ Acc look_back(int tile, Acc total) {
    // mutate: equivalent statement: later tiles would only wait longer, for the Prefix
    publish(tile, Total, total);
    Acc before = 0;
    for (int other = tile - 1; other >= 0; --other) {
      unsigned kind = Nothing;
      while (kind == Nothing) kind = atomicOr(&status[other], 0u);
      __threadfence();
      before += sum(other, kind);
      if (kind == Prefix) break;
    }
    publish(tile, Prefix, before + total);
    return before;
  }
};

// A prefix sum in one pass, by decoupled look-back. Each thread takes `Items` consecutive elements.
template <class T, class Acc, int Block, int Items>
__global__ void __launch_bounds__(Block)
    scan(const T* x, T* y, size_t n, bool exclusive, Progress<Acc> progress) {
  static_assert(Block % 64 == 0, "a block is whole waves, of either width");
  __shared__ int tile;
  __shared__ Acc wave_totals[Block / 32], before_tile;
  int lane = threadIdx.x % warpSize, wave = threadIdx.x / warpSize;

  // A counter assigns the tiles, because blocks need not start in the order of blockIdx.
  // mutate: equivalent `== 1`: any one thread will do
  if (threadIdx.x == 0) tile = atomicAdd(progress.tickets, 1u);
  __syncthreads();
  size_t first = (size_t(tile) * Block + threadIdx.x) * Items;

  Acc items[Items], sum = 0;
  for (int i = 0; i < Items; ++i) {
    // mutate: equivalent `Acc(1)`: what lies past the end adds only to sums past the end
    items[i] = first + i < n ? Acc(x[first + i]) : Acc(0);
    sum += items[i];
  }
  for (int offset = 1; offset < warpSize; offset *= 2) {
    Acc lower = __shfl_up(sum, offset);
    if (lane >= offset) sum += lower;
  }
  if (lane == warpSize - 1) wave_totals[wave] = sum;
  // Subtracting this thread's own total instead would turn an Inf into NaN.
  Acc before_lane = __shfl_up(sum, 1);
  __syncthreads();

  // mutate: equivalent `== 1`: any one thread will do
  if (threadIdx.x == 0) {
    Acc total = 0;
    for (int other = 0; other < Block / warpSize; ++other) total += wave_totals[other];
    before_tile = progress.look_back(tile, total);
  }
  __syncthreads();

  sum = before_tile;
  for (int other = 0; other < wave; ++other) sum += wave_totals[other];
  if (lane > 0) sum += before_lane;
  for (int i = 0; i < Items && first + i < n; ++i) {
    y[first + i] = T(exclusive ? sum : sum + items[i]);
    sum += items[i];
  }
}
