__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
#ifdef OLD
  constexpr int kStride = 1;
#else
  constexpr int kStride = 32;
#endif
  __shared__ int tile[128 * 32];
  tile[kStride * t] = x[t];
  __syncthreads();
  y[t] = tile[kStride * t];
}
