// The way of A and B from memory to the matrix cores. An operand has three steps: fetch() loads a
// tile into registers, commit() makes a fetched tile the current one, and fragment() reads from
// that.
#pragma once

#include "tiling.h"

// Row- or column-major, for A, B and C.
enum class Layout { rrr, rcr, ccr, crr };

// A, or B transposed, so that both are rows x depth. `stride` is the leading dimension.
template <class T> struct Matrix {
  const T* data;
  int rows, depth, stride;
};

// Rows x Depth elements at a time, through LDS, with zeros for what lies outside the matrix.
// AlongK says that K is the contiguous dimension in memory. In LDS it always is.
template <class T, int Rows, int Depth, int Threads, bool AlongK> class TileLoader {
  static constexpr int kLines = AlongK ? Rows : Depth, kLength = AlongK ? Depth : Rows;
  // Up to 16 bytes a load: the largest power of two that divides a line.
  static constexpr int kWidth = (kLength | 16 / sizeof(T)) & -(kLength | 16 / sizeof(T));
  static constexpr int kPerLine = kLength / kWidth, kChunks = kLines * kPerLine;
  static constexpr int kPerThread = cdiv(kChunks, Threads);
  using Chunk = Vector<Bits<T>, kWidth>;

 public:
  // The padding spreads a column over the banks.
  struct alignas(16) Lds {
    Bits<T> rows[Rows][Depth + 16 / sizeof(T)];
  };
  struct Fetched {
    Chunk chunks[kPerThread];
  };
  // What the kernel is given: a batch of matrices that follow one another.
  struct Source {
    const T* data;
    int stride;

    __device__ Matrix<T> matrix(int index, int rows, int depth) const {
      return {data + size_t(index) * (AlongK ? rows : depth) * stride, rows, depth, stride};
    }
  };

  __device__ TileLoader(Lds& lds, Matrix<T> matrix, int row0)
      : lds_(lds), matrix_(matrix), row0_(row0) {}

  __device__ __forceinline__ Fetched fetch(int iteration) const {
    int k0 = iteration * Depth;
    int lines = AlongK ? matrix_.rows : matrix_.depth;
    int length = AlongK ? matrix_.depth : matrix_.rows;
    Fetched fetched;
    for_each_chunk([&](int i, int line, int offset) {
      line += AlongK ? row0_ : k0;
      offset += AlongK ? k0 : row0_;
      fetched.chunks[i] =
          load(size_t(line) * matrix_.stride + offset, line < lines ? length - offset : 0);
    });
    return fetched;
  }

  __device__ __forceinline__ void commit(const Fetched& fetched) {
    for_each_chunk([&](int i, int line, int offset) {
      if constexpr (AlongK) {
        __builtin_memcpy(&lds_.rows[line][offset], &fetched.chunks[i], sizeof(Chunk));
      } else {
#pragma unroll
        for (int e = 0; e < kWidth; ++e) lds_.rows[offset + e][line] = fetched.chunks[i][e];
      }
    });
  }

  // This lane's part of the Size rows from `row`, in the warp tile that is `step`th along K.
  template <class Fragment, int Size> __device__ Fragment read(int row, int step) const {
    int lane = threadIdx.x % kLanes;
    return piece<Fragment>(lds_.rows[row + lane % Size], step * (kLanes / Size) + lane / Size);
  }

 private:
  template <class Visit> __device__ __forceinline__ static void for_each_chunk(Visit visit) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      unsigned chunk = i * Threads + threadIdx.x;
      if (kChunks % Threads == 0 || chunk < kChunks) {
        visit(i, chunk / kPerLine, chunk % kPerLine * kWidth);
      }
    }
  }

  // Only the first `inside` elements from `index` belong to the matrix.
  __device__ Chunk load(size_t index, int inside) const {
    const auto* source = reinterpret_cast<const Bits<T>*>(matrix_.data) + index;
    Chunk chunk = 0;
    if (inside >= kWidth) {
      __builtin_memcpy(&chunk, source, sizeof chunk);  // A stride may leave it unaligned.
    } else {
#pragma nounroll
      for (int e = 0; e < inside; ++e) chunk[e] = source[e];
    }
    return chunk;
  }

  Lds& lds_;
  Matrix<T> matrix_;
  int row0_;
};

template <class G, Layout L>
struct DenseA : TileLoader<typename G::Element, G::Tile::m, G::Tile::k, G::kThreads,
                           L == Layout::rrr || L == Layout::rcr> {
  using DenseA::TileLoader::TileLoader;
  using Core = typename G::Core;
  using Fragment = typename Core::Fragment;

  __device__ Fragment fragment(int i, int step) const {
    return this->template read<Fragment, G::Warp::m>(G::row(i), step);
  }
};

template <class G, Layout L>
struct DenseB : TileLoader<typename G::Element, G::Tile::n, G::Tile::k, G::kThreads,
                           L == Layout::rcr || L == Layout::ccr> {
  using DenseB::TileLoader::TileLoader;
  using Fragment = typename G::Core::Fragment;

  __device__ Fragment fragment(int j, int step) const {
    return this->template read<Fragment, G::Warp::n>(G::col(j), step);
  }
};
