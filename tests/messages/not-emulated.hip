__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  asm volatile("s_sendmsghalt 1");
  y[t] = x[t];
}
