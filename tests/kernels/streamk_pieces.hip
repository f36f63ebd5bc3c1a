#include "../../kernels/streamk/partition.h"

// A thread stands for a block of a partition: tiles, iterations, workers, grid, first row.
// Each iteration has a row in `visits`: how often it was taken, and the last piece that took it.
template <bool Persistent> __global__ void walk(const int* partitions, int* visits) {
  const int* given = partitions + 5 * blockIdx.x;
  int block = threadIdx.x;
  if (block >= given[3]) return;
  Partition(given[0], given[1], given[2]).for_each_piece<Persistent>(block, [&](Piece piece) {
    for (int i = piece.first; i < piece.last; ++i) {
      int* row = visits + 4 * (given[4] + piece.tile * given[1] + i);
      atomicAdd(&row[0], 1);
      row[1] = block;
      row[2] = piece.rank;
      row[3] = piece.writers;
    }
  });
}
