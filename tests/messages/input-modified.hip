__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  y[t] = x[t];
  const_cast<int*>(x)[t] = 0;
}
