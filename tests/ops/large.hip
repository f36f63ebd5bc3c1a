#include <hip/hip_runtime.h>

// Offsets are computed in `Offset`, and the batch's index is held in `Index`.
template <class Offset, class Index>
__global__ void transpose(const float* x, float* y, int rows, int cols, int ldx, int ldy,
                          int batch) {
  int64_t size = rows * cols;
  int64_t i = (int64_t(blockIdx.y) * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= batch * size) return;
  Offset matrix = i / size, row = i % size / cols, col = i % cols;
  y[(matrix * cols + col) * ldy + row] = x[(Offset(Index(matrix)) * rows + row) * ldx + col];
}
