__global__ void copy(const int* x, int* y) {
  int t = threadIdx.x;
  y[t] = *(const int*)((const char*)x + 2 * t);
}
