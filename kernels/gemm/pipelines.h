// A block's product over a range of K tiles, with loads running ahead of the matrix cores.
#pragma once

#include "operands.h"

// Computes one tile of C. Every thread of the block must make the same calls. This class holds the
// barriers, so the next product may reuse the LDS immediately.
template <class G, class A, class B> class BlockGemm {
 public:
  struct Lds {
    typename A::Lds a;
    typename B::Lds b;
  };
  struct Fetched {
    typename A::Fetched a;
    typename B::Fetched b;
  };
  struct Fragments {
    typename A::Fragment a[G::kRepeatsK][G::kRepeatsM];
    typename B::Fragment b[G::kRepeatsK][G::kRepeatsN];
  };

  Accumulator<G> acc;

  __device__ BlockGemm(A a, B b) : a_(a), b_(b) {}

  __device__ __forceinline__ Fetched fetch(int iteration) const {
    return {a_.fetch(iteration), b_.fetch(iteration)};
  }

  __device__ __forceinline__ void commit(const Fetched& fetched) {
    __syncthreads();  // No wave still reads the previous tiles.
    a_.commit(fetched.a);
    b_.commit(fetched.b);
  }

  __device__ __forceinline__ Fragments read() const {
    __syncthreads();  // The tiles are complete.
    Fragments fragments;
#pragma unroll
    for (int step = 0; step < G::kRepeatsK; ++step) {
#pragma unroll
      for (int i = 0; i < G::kRepeatsM; ++i) fragments.a[step][i] = a_.fragment(i, step);
#pragma unroll
      for (int j = 0; j < G::kRepeatsN; ++j) fragments.b[step][j] = b_.fragment(j, step);
    }
    return fragments;
  }

  __device__ __forceinline__ void multiply(const Fragments& fragments) {
#pragma unroll
    for (int step = 0; step < G::kRepeatsK; ++step) {
#pragma unroll
      for (int part = 0; part < acc.kParts; ++part) {
        acc.parts[part] =
            A::Core::multiply(fragments.a[step][part / G::kRepeatsN],
                              fragments.b[step][part % G::kRepeatsN], acc.parts[part]);
      }
    }
  }

 private:
  A a_;
  B b_;
};

// Each pipeline adds the K tiles first <= i < last to block.acc. The range may be empty.
namespace pipeline {

// A pipeline for compute-bound sizes. While the matrix cores work on one K tile, the next is stored
// to the single LDS buffer, and the one after that is loaded into registers.
template <int Stages = 2> struct compv3 {
  static_assert(Stages == 2, "compv3 prefetches two tiles");

  template <class Block>
  __device__ __forceinline__ static void run(Block& block, int first, int last) {
    // mutate: equivalent guard, `> last)`: a range is empty only past the end of K, where all is 0
    if (first >= last) return;
    auto next = block.fetch(first);
    block.commit(next);
    // mutate: equivalent guard, `<=`, `- 1 <`, `0 <`: a tile that is fetched in vain is not used
    if (first + 1 < last) next = block.fetch(first + 1);
    auto fragments = block.read();
    for (int i = first + 1; i < last; ++i) {
      block.commit(next);
      // mutate: equivalent guard, `<=`, `- 1 <`, `0 <`: as above
      if (i + 1 < last) next = block.fetch(i + 1);
      block.multiply(fragments);
      fragments = block.read();
    }
    block.multiply(fragments);
  }
};

// A pipeline for memory-bound sizes. It keeps `Stages` K tiles in flight, in a ring of registers.
template <int Stages> struct mem {
  static_assert(2 <= Stages && Stages <= 8, "mem has 2 to 8 stages");

  template <class Block>
  __device__ __forceinline__ static void run(Block& block, int first, int last) {
    typename Block::Fetched ring[Stages];
#pragma unroll
    for (int s = 0; s < Stages; ++s) {
      // mutate: equivalent guard, `<=`, `- s <`: a tile that is fetched in vain is not used
      if (first + s < last) ring[s] = block.fetch(first + s);
    }
    // Registers cannot be indexed at run time, so each iteration is unrolled over the whole ring.
    int i = first;
    for (; i + Stages <= last; i += Stages) {
#pragma unroll
      for (int s = 0; s < Stages; ++s) {
        block.commit(ring[s]);
        // mutate: equivalent guard, `<=`, `- s <`, `- Stages + s <`: as above
        if (i + Stages + s < last) ring[s] = block.fetch(i + Stages + s);
        block.multiply(block.read());
      }
    }
    // Fewer than Stages tiles remain, and they have already been fetched.
    int remainder = last - i;
    // mutate: equivalent `<=`, `+ 1`, `- 0`: `remainder` is less than Stages
#pragma unroll
    for (int s = 0; s < Stages - 1; ++s) {
      if (s < remainder) {
        block.commit(ring[s]);
        block.multiply(block.read());
      }
    }
  }
};

}  // namespace pipeline
