__device__ int load(const int* x, int i) {
  if (i < 100) return x[i];
}

__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  y[t] = load(x, t);
}
