// Which block computes what. streamk_partition.py is the same for the host; a test compares them.
#pragma once

// The K iterations first <= i < last of one tile, which has `writers` such pieces. This one is
// number `rank` among them. Consecutive workers hold them, and rank 0 owns the tile.
struct Piece {
  int tile, first, last;
  int worker, rank, writers;
};

// The first tiles are data-parallel: one block computes each. The iterations of the others are
// streamed: laid end to end and dealt evenly to the workers, across the edges of tiles.
class Partition {
 public:
  __device__ Partition(int tiles, int iterations, int workers)
      : iterations_(iterations), workers_(workers) {
    // The last, partial round of tiles and one full round, so that no share is much under a tile.
    int streamed = tiles % workers == 0 ? 0 : min(tiles, workers + tiles % workers);
    if (streamed * iterations < workers) streamed = 0;
    data_parallel_ = tiles - streamed;
    share_ = streamed * iterations / workers;
    extras_ = streamed * iterations % workers;
  }

  // A persistent grid has a block for each worker, and these take the data-parallel tiles in turn.
  // Any other grid has a block for each of those tiles, and then the workers.
  template <bool Persistent, class Visit>
  __device__ __forceinline__ void for_each_piece(int block, Visit visit) const {
    int worker = Persistent ? block : block - data_parallel_;
    int at = worker < 0 ? 0 : start(worker), end = worker < 0 ? 0 : start(worker + 1);
    // One loop for both kinds, so that the kernel holds one copy of `visit`.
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
  // The lowest workers take one extra iteration each.
  __device__ int start(int worker) const { return worker * share_ + min(worker, extras_); }

  __device__ int worker_of(int iteration) const {
    return iteration < start(extras_) ? iteration / (share_ + 1) : (iteration - extras_) / share_;
  }

  // From streamed iteration `at` to `end`, or to the end of its tile.
  __device__ Piece streamed_piece(int worker, int at, int end) const {
    int index = at / iterations_, base = index * iterations_;
    int first = at - base, last = min(end - base, iterations_);
    int owner = worker_of(base), writers = worker_of(base + iterations_ - 1) - owner + 1;
    return {data_parallel_ + index, first, last, worker, worker - owner, writers};
  }

  int iterations_, workers_, data_parallel_, share_, extras_;
};
