__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  __shared__ int tile[128];
  tile[t] = x[127 - t];
  y[t] = tile[127 - t];
}
