__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  unsigned mine = 1u << t;
  if (mine != 0) y[t] = x[t];
}
