// c = a @ b by Stream-K: workers share the K iterations of some tiles, so that no worker idles.
#include "../gemm/pipelines.h"
#include "partition.h"
#include "workspace.h"

// How the pieces of a tile are added up.
enum class Reduction {
  atomic,  // Each piece is added to c, which must start as zeros. No workspace is needed.
  linear,  // The tile's owner adds the other pieces, one after another.
  tree,    // Pairs are added, then pairs of pairs.
};

// Partition describes the grid. All the workers must fit on the GPU at once.
template <class G, class C, Layout L, class Pipeline, Reduction R, bool Persistent,
          class A = DenseA<G, L>, class B = DenseB<G, L>>
__global__ void __launch_bounds__(G::kThreads)
    streamk(typename A::Source a, typename B::Source b, C* c, int ldc, int m, int n, int k,
            int workers, Workspace<G> workspace) {
  using Block = BlockGemm<G, A, B>;
  __shared__ typename Block::Lds lds;
  int tiles_n = cdiv(n, G::Tile::n);
  Partition partition(cdiv(m, G::Tile::m) * tiles_n, cdiv(k, G::Tile::k), workers);

  partition.for_each_piece<Persistent>(blockIdx.x, [&](Piece piece) {
    int m0 = piece.tile / tiles_n * G::Tile::m, n0 = piece.tile % tiles_n * G::Tile::n;
    Block block(A(lds.a, a.matrix(0, m, k), m0), B(lds.b, b.matrix(0, n, k), n0));
    Pipeline::run(block, piece.first, piece.last);

    if constexpr (R == Reduction::linear) {
      for (int peer = 1; piece.rank == 0 && peer < piece.writers; ++peer) {
        workspace.collect(piece.worker + peer, block.acc);
      }
    } else if constexpr (R == Reduction::tree) {
      for (int peer = 1; !(piece.rank & peer) && piece.rank + peer < piece.writers; peer *= 2) {
        workspace.collect(piece.worker + peer, block.acc);
      }
    }
    if (R != Reduction::atomic && piece.rank > 0) return workspace.publish(piece.worker, block.acc);

    block.acc.for_each(m0, n0, m, n, [&](int row, int col, float sum) {
      C* target = &c[size_t(row) * ldc + col];
      // mutate: equivalent `atomic)`, `>= 1`, `> 0`: a lone writer may add to the zeros in c
      if (R == Reduction::atomic && piece.writers > 1) {
        atomic_add(target, sum);
      } else {
        *target = C(sum);
      }
    });
  });
}
