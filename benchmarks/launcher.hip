#include "gemm.hip"

void launch_gemm(const float* a, const float* b, float* c, int n, hipStream_t stream) {
  gemm<float, 16, 16, 16><<<dim3(n / 16, n / 16), dim3(16, 16), 0, stream>>>(a, b, c, n, n, n);
}
