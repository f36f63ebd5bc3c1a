#include <hip/hip_runtime.h>
__global__ void clear(int* y) { y[threadIdx.x] = 0; }
int main() {
  int* y;
  (void)hipMalloc(&y, 512);
  (void)hipFree(y);
  clear<<<1, 128>>>(y);
}
