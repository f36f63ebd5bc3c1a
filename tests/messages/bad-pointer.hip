#include <hip/hip_runtime.h>
__global__ void clear(int* y) { y[threadIdx.x] = 0; }
int main() {
  int y[128];
  clear<<<1, 128>>>(y);
}
