// c = epilogue(alpha * a @ b + beta * c, d) for a batch of matrices, on the matrix cores.
#include "pipelines.h"
#include "preshuffled.h"
#include "sparse.h"

// Each epilogue receives a result and a function d. d(i) is the matching element of D tensor i.
namespace epilogue {

struct none {
  template <class D> __device__ static float apply(float value, D) { return value; }
};

struct relu {
  // fmaxf is avoided because it would turn NaN into 0.
  // mutate: equivalent bound: it changes only the sign of a zero
  template <class D> __device__ static float apply(float value, D) { return value < 0 ? 0 : value; }
};

struct add_add_relu {
  template <class D> __device__ static float apply(float value, D d) {
    return relu::apply(value + d(0) + d(1), d);
  }
};

struct add_mul {
  template <class D> __device__ static float apply(float value, D d) {
    return (value + d(0)) * d(1);
  }
};

}  // namespace epilogue

template <class G, Layout L, bool Sparse>
using OperandA = std::conditional_t<Sparse, SparseA<G>, DenseA<G, L>>;
template <class G, Layout L, bool Preshuffle>
using OperandB = std::conditional_t<Preshuffle, PreshuffledB<G>, DenseB<G, L>>;

// A job is one of the SplitK shares of a tile's K range. The blocks of a persistent grid loop over
// the jobs; any other grid has one block per job. With SplitK > 1, the shares are added to c
// atomically, and beta is not used.
template <class G, class C, Layout L, class Pipeline, class Epilogue, int SplitK, bool Persistent,
          bool Sparse, bool Preshuffle, class A = OperandA<G, L, Sparse>,
          class B = OperandB<G, L, Preshuffle>>
__global__ void __launch_bounds__(G::kThreads)
    mfma_gemm(typename A::Source a, typename B::Source b, C* c, const C* d, int ldc, int batch,
              int m, int n, int k, float alpha, float beta) {
  static_assert(SplitK == 1 || std::is_same_v<Epilogue, epilogue::none>,
                "an epilogue needs the whole sum");
  using Block = BlockGemm<G, A, B>;
  __shared__ typename Block::Lds lds;
  int tiles_m = cdiv(m, G::Tile::m), tiles_n = cdiv(n, G::Tile::n), tiles_k = cdiv(k, G::Tile::k);
  int jobs = batch * tiles_m * tiles_n * SplitK, share = cdiv(tiles_k, SplitK);

  for (int job = blockIdx.x; job < jobs; job += gridDim.x) {
    int tile = job / SplitK, index = tile / (tiles_m * tiles_n);
    int m0 = tile / tiles_n % tiles_m * G::Tile::m, n0 = tile % tiles_n * G::Tile::n;
    int first = job % SplitK * share;

    Block block(A(lds.a, a.matrix(index, m, k), m0), B(lds.b, b.matrix(index, n, k), n0));
    Pipeline::run(block, first, min(first + share, tiles_k));

    block.acc.for_each(m0, n0, m, n, [&](int row, int col, float sum) {
      size_t at = (size_t(index) * m + row) * ldc + col;
      float value = alpha * sum;
      if constexpr (SplitK > 1) {
        atomic_add(&c[at], value);
      } else {
        // With beta = 0, c may hold anything, NaN included.
        if (beta != 0) value += beta * float(c[at]);
        auto d_element = [&](int i) { return float(d[size_t(i) * batch * m * ldc + at]); };
        c[at] = C(Epilogue::apply(value, d_element));
      }
    });
    if constexpr (!Persistent) break;
  }
}
