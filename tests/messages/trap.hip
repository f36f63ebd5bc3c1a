__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  if (t == 100) __builtin_trap();
  y[t] = x[t];
}
