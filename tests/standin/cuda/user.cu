// A shared library of relocatable device code. loader.c calls it.
extern __device__ int offset;
__device__ int letter(int at);
__device__ void store(int* to, int value);
__managed__ int result = 1000;

__global__ void both(int* to, int at) { store(to, result + letter(at) - "user"[at] + offset); }

extern "C" int compute(int past) {
  int *out, value;
  cudaMalloc(&out, 4);
  both<<<1, 1>>>(out + past, 1);
  cudaMemcpy(&value, out, 4, cudaMemcpyDefault);
  return value;
}
