__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  int sum;
  sum += x[t];
  y[t] = sum;
}
