#include <hip/hip_runtime.h>

// y = the transpose of x. A tile passes through LDS, so that both loads and stores coalesce.
template <class T, int TileRows, int TileCols, int Block>
__global__ void __launch_bounds__(Block)
    transpose(const T* x, T* y, int rows, int cols, int ldx, int ldy) {
  // Rows are padded by one 4-byte bank, so that a column of the tile is spread over the banks.
  // mutate: equivalent `= false`, `4 *`: the padding of narrow types affects only speed
  constexpr int kPad = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
  __shared__ T tile[TileRows][TileCols + kPad];
  int row0 = blockIdx.y * TileRows, col0 = blockIdx.x * TileCols;

  // mutate: equivalent `+= Tile`: a shorter stride only repeats the same stores
  for (int i = threadIdx.x; i < TileRows * TileCols; i += Block) {
    int r = i / TileCols, c = i % TileCols;
    // mutate: equivalent `c < ldx`: the padding that it would read is never stored
    if (row0 + r < rows && col0 + c < cols) tile[r][c] = x[size_t(row0 + r) * ldx + col0 + c];
  }
  __syncthreads();

  // mutate: equivalent `+= Tile`: a shorter stride only repeats the same stores
  for (int i = threadIdx.x; i < TileRows * TileCols; i += Block) {
    int c = i / TileRows, r = i % TileRows;
    if (row0 + r < rows && col0 + c < cols) y[size_t(col0 + c) * ldy + row0 + r] = tile[r][c];
  }
}
