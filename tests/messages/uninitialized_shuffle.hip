__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  int value = x[t ^ 1];
  if (t < 127) value = __shfl_xor(value, 1);
  y[t] = value;
}
