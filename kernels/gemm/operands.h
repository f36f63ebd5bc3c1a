// Moves A and B from memory to the matrix cores in three steps: fetch() loads a tile into
// registers, commit() makes a fetched tile the current one, and fragment() reads from it.
#pragma once

#include "tiling.h"

// Each letter says whether A, B and C, in that order, is row-major (r) or column-major (c).
enum class Layout { rrr, rcr, ccr, crr };

// Describes A, or B transposed, so that both are rows x depth. `stride` is the leading dimension.
template <class T> struct Matrix {
  const T* data;
  int rows, depth, stride;
};

// Loads Rows x Depth elements at a time through LDS, with zeros for elements outside the matrix.
// AlongK says that K is the contiguous dimension in memory. In LDS, K is always contiguous.
template <class T, int Rows, int Depth, int Threads, bool AlongK> class TileLoader {
  static constexpr int kLines = AlongK ? Rows : Depth, kLength = AlongK ? Depth : Rows;
  // A load's width is the largest power of two that divides a line, up to 16 bytes.
  static constexpr int kWidth = (kLength | 16 / sizeof(T)) & -(kLength | 16 / sizeof(T));
  static constexpr int kPerLine = kLength / kWidth, kChunks = kLines * kPerLine;
  static constexpr int kPerThread = cdiv(kChunks, Threads);
  using Chunk = Vector<Bits<T>, kWidth>;

 public:
  // Rows are padded so that a column is spread over the LDS banks.
  struct alignas(16) Lds {
    Bits<T> rows[Rows][Depth + 16 / sizeof(T)];
  };
  struct Fetched {
    Chunk chunks[kPerThread];
  };
  // The kernel's argument: a batch of matrices stored one after another.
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
    // mutate: equivalent `: matrix_.stride`: padding may be read, and feeds only unstored results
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

  // Returns this lane's part of the Size rows starting at `row`, for warp tile `step` along K.
  template <class Fragment, int Size> __device__ Fragment read(int row, int step) const {
    return read_rows<Fragment, Size>(&lds_.rows[row], step);
  }

 private:
  template <class Visit> __device__ __forceinline__ static void for_each_chunk(Visit visit) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      unsigned chunk = i * Threads + threadIdx.x;
      // mutate: equivalent `(chunk <`, `== 1`: the first operand only spares the second
      if (kChunks % Threads == 0 || chunk < kChunks) {
        visit(i, chunk / kPerLine, chunk % kPerLine * kWidth);
      }
    }
  }

  // Only the first `inside` elements from `index` belong to the matrix.
  __device__ Chunk load(size_t index, int inside) const {
    const auto* source = reinterpret_cast<const Bits<T>*>(matrix_.data) + index;
    Chunk chunk = {};
    // mutate: equivalent `> kWidth`: the loop loads a whole chunk too
    if (inside >= kWidth) {
      __builtin_memcpy(&chunk, source, sizeof chunk);  // The stride may misalign `source`.
    } else {
#pragma unroll 1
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
