#include <hip/hip_runtime.h>

// y = alpha * x + y. Each thread takes Items elements, a block apart, so that accesses coalesce.
template <class T, int Block, int Items>
__global__ void __launch_bounds__(Block) saxpy(float alpha, const T* x, T* y, int n) {
  int first = blockIdx.x * Block * Items + threadIdx.x;
  for (int item = 0; item < Items; ++item) {
    int i = first + item * Block;
    if (i < n) y[i] = T(alpha * float(x[i]) + float(y[i]));
  }
}
