__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  if (t < 64) __syncthreads();
  y[t] = x[t];
  __syncthreads();
}
