// A program that is built with no special flags. Its argument is a code object to load.
#include <hip/hip_runtime.h>

#include <cstdio>

__constant__ int factor = 1;

__global__ void fill(int* y) { y[threadIdx.x] = factor * threadIdx.x; }

int main(int argc, char** argv) {
  int *x, *y, three = 3, last = 0;
  (void)hipMalloc(&x, 256);
  (void)hipMalloc(&y, 256);
  (void)hipMemcpyToSymbol(HIP_SYMBOL(factor), &three, sizeof three);
  const int threads = argc == 1 ? 65 : 64;
  fill<<<1, threads>>>(x);

  hipModule_t module;
  hipFunction_t scale;
  void* arguments[] = {&x, &y};
  (void)hipDeviceSynchronize();
  (void)hipModuleLoad(&module, argv[1]);
  (void)hipModuleGetFunction(&scale, module, "scale");
  (void)hipModuleLaunchKernel(scale, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr);
  (void)hipMemcpy(&last, y + 63, sizeof last, hipMemcpyDeviceToHost);
  std::printf("%d\n", last);
}
