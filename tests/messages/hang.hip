__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  __shared__ int ready;
  ready = 0;
  __syncthreads();
  while (!atomicAdd(&ready, 0)) {
  }
  y[t] = x[t];
}
