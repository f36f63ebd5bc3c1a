// The tiled GEMM of gemm.hip in OpenCL. Prints the CPU seconds of the best of REPEATS launches.
// usage: opencl_gemm N REPEATS
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static const char* kSource =
    "kernel void gemm(global const float* a, global const float* b, global float* c, int n) {"
    "  local float a_tile[16][16], b_tile[16][16];"
    "  int row = get_local_id(1), col = get_local_id(0);"
    "  int i = get_global_id(1), j = get_global_id(0);"
    "  float acc = 0;"
    "  for (int k0 = 0; k0 < n; k0 += 16) {"
    "    a_tile[row][col] = i < n && k0 + col < n ? a[i * n + k0 + col] : 0;"
    "    b_tile[row][col] = k0 + row < n && j < n ? b[(k0 + row) * n + j] : 0;"
    "    barrier(CLK_LOCAL_MEM_FENCE);"
    "    for (int d = 0; d < 16; ++d) acc += a_tile[row][d] * b_tile[d][col];"
    "    barrier(CLK_LOCAL_MEM_FENCE);"
    "  }"
    "  if (i < n && j < n) c[i * n + j] = acc;"
    "}";

int main(int argc, char** argv) {
  int n = atoi(argv[argc - 2]), repeats = atoi(argv[argc - 1]);
  size_t bytes = sizeof(float) * n * n, grid[] = {n, n}, block[] = {16, 16};
  float* host = malloc(bytes);
  for (int i = 0; i < n * n; ++i) host[i] = 1;

  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL)) return puts("no OpenCL platform"), 1;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &kSource, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "gemm", NULL);
  cl_mem buffers[3];
  for (int i = 0; i < 3; ++i) {
    buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, host, NULL);
    clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]);
  }
  clSetKernelArg(kernel, 3, sizeof n, &n);

  double best = 1e9;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    clock_t start = clock();
    clEnqueueNDRangeKernel(queue, kernel, 2, NULL, grid, block, 0, NULL, NULL);
    clFinish(queue);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    best = seconds < best ? seconds : best;
  }
  clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, bytes, host, 0, NULL, NULL);
  if (host[n * n - 1] != n) return puts("wrong result"), 1;
  printf("%g\n", best);
}
