__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  __shared__ int tile[128];
  if (t > 0) tile[t] = x[t];
  __syncthreads();
  y[t] = tile[t];
}
