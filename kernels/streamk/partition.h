// Assigns work to blocks. streamk_partition.py does the same on the host; a test compares the two.
#pragma once

// The K iterations first <= i < last of one tile. The tile is split into `writers` pieces, held by
// consecutive workers, and this is piece number `rank`. The worker with rank 0 owns the tile.
struct Piece {
  int tile, first, last;
  int worker, rank, writers;
};

// The first tiles are data-parallel: one block computes each. The other tiles are streamed: their
// iterations are concatenated and divided evenly among the workers, regardless of tile boundaries.
class Partition {
 public:
  __device__ Partition(int tiles, int iterations, int workers)
      : iterations_(iterations), workers_(workers) {
    // Streaming one full round with the last, partial round keeps shares from being tiny.
    // mutate: equivalent `false`: then each worker streams exactly one whole tile
    int streamed = tiles % workers == 0 ? 0 : min(tiles, workers + tiles % workers);
    if (streamed * iterations < workers) streamed = 0;
    data_parallel_ = tiles - streamed;
    share_ = streamed * iterations / workers;
    extras_ = streamed * iterations % workers;
  }

  // A persistent grid has one block per worker, and these blocks loop over the data-parallel tiles.
  // Any other grid has one block per data-parallel tile, followed by the workers.
  template <bool Persistent, class Visit>
  __device__ __forceinline__ void for_each_piece(int block, Visit visit) const {
    int worker = Persistent ? block : block - data_parallel_;
    // mutate: equivalent `<= 0 ? 0 : start(worker),`, `< 1 ? 0 : start(worker),`: start(0) is 0
    // mutate: equivalent `1 : start(worker),`, `end = false`: `at < end` stays false
    // mutate: equivalent `- 1 ? 0 : start(worker +`: as above
    int at = worker < 0 ? 0 : start(worker), end = worker < 0 ? 0 : start(worker + 1);
    // One loop handles both kinds of tile, so that the kernel holds only one copy of `visit`.
    for (int tile = block; tile < data_parallel_ || at < end;) {
      Piece piece;
      if (tile < data_parallel_) {
        piece = {tile, 0, iterations_, worker, 0, 1};
        tile = Persistent ? tile + workers_ : data_parallel_;
      } else {
        piece = streamed_piece(worker, at, end);
        at += piece.last - piece.first;
      }
      visit(piece);
    }
  }

 private:
  // A worker's first streamed iteration. The lowest-numbered workers take one extra iteration each.
  __device__ int start(int worker) const { return worker * share_ + min(worker, extras_); }

  __device__ int worker_of(int iteration) const {
    // mutate: equivalent bound: both forms agree on the two iterations at the boundary
    return iteration < start(extras_) ? iteration / (share_ + 1) : (iteration - extras_) / share_;
  }

  // The piece that starts at streamed iteration `at` and stops at `end` or at the end of its tile.
  __device__ Piece streamed_piece(int worker, int at, int end) const {
    int index = at / iterations_, base = index * iterations_;
    int first = at - base, last = min(end - base, iterations_);
    int owner = worker_of(base), writers = worker_of(base + iterations_ - 1) - owner + 1;
    return {data_parallel_ + index, first, last, worker, worker - owner, writers};
  }

  int iterations_, workers_, data_parallel_, share_, extras_;
};
