__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  asm volatile("s_icache_inv");
  y[t] = x[t];
}
