__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  __shared__ int tile[8][16];
  tile[t / 32][t % 32] = x[t];
  __syncthreads();
  y[t] = tile[t / 32][t % 32];
}
