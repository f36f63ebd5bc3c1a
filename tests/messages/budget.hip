__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  __shared__ int tile[128 * 32];
  tile[32 * t] = x[t];
  __syncthreads();
  y[t] = tile[32 * t];
}
