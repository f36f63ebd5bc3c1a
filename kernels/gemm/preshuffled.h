// Loads a B that is already stored in the order that the matrix cores read, so it needs no LDS.
#pragma once

#include "operands.h"

// Memory holds whole warp tiles, padded with zeros: [n / Warp::n][k / Warp::k][lane] of fragments.
template <class G> class PreshuffledB {
  using Warp = typename G::Warp;

 public:
  using Fragment = typename G::Core::Fragment;
  struct Lds {};
  struct Fetched {
    Fragment fragments[G::kRepeatsN][G::kRepeatsK];
  };
  struct Source {
    const typename G::Element* data;

    // The returned matrix's sizes are in warp tiles, not elements.
    __device__ Matrix<Fragment> matrix(int index, int n, int k) const {
      int cols = cdiv(n, Warp::n), steps = cdiv(k, Warp::k);
      auto* fragments = reinterpret_cast<const Fragment*>(data);
      return {fragments + size_t(index) * cols * steps * kLanes, cols, steps, steps};
    }
  };

  __device__ PreshuffledB(Lds&, Matrix<Fragment> matrix, int n0) : matrix_(matrix), n0_(n0) {}

  __device__ __forceinline__ Fetched fetch(int iteration) const {
    Fetched fetched = {};
#pragma unroll
    for (int j = 0; j < G::kRepeatsN; ++j) {
#pragma unroll
      for (int step = 0; step < G::kRepeatsK; ++step) {
        int col = (n0_ + G::col(j)) / Warp::n, depth = iteration * G::kRepeatsK + step;
        // mutate: equivalent `depth < matrix_.stride`: the stride is the depth
        if (col < matrix_.rows && depth < matrix_.depth) {
          // mutate: equivalent `.depth`: as above
          size_t tile = size_t(col) * matrix_.stride + depth;
          fetched.fragments[j][step] = read_shuffled<Warp::n>(matrix_.data + tile * kLanes);
        }
      }
    }
    return fetched;
  }

  __device__ void commit(const Fetched& fetched) { current_ = fetched; }
  __device__ Fragment fragment(int j, int step) const { return current_.fragments[j][step]; }

 private:
  Matrix<Fragment> matrix_;
  int n0_;
  Fetched current_;
};
