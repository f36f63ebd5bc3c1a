#include <hip/hip_runtime.h>

struct Gelu {
  __device__ float operator()(float x) const { return 0.5f * x * (1 + erff(x * 0.70710678f)); }
};

// (1 + tanh z) / 2 is the sigmoid of 2z, which takes one exponential.
struct GeluTanh {
  __device__ float operator()(float x) const {
    float z = 0.79788456f * x * (1 + 0.044715f * x * x);
    return x / (1 + __expf(-2 * z));
  }
};

// Where the exponential overflows, the quotient is 0, as it should be.
struct Silu {
  __device__ float operator()(float x) const { return x / (1 + __expf(-x)); }
};

// y = Function(x), computed in fp32 whatever T is.
template <class Function, class T, int Block>
__global__ void __launch_bounds__(Block) activation(const T* x, T* y, int n) {
  int i = blockIdx.x * Block + threadIdx.x;
  if (i < n) y[i] = T(Function()(float(x[i])));
}
