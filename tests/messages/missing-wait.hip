__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x, value;
  asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(x + t));
  y[t] = value;
}
