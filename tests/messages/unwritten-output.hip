__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  if (t < 127) y[t] = x[t];
}
