__launch_bounds__(64) __global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  y[t] = x[t];
}
