__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  y[t / 2] = x[t];
}
