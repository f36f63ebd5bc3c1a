// Runs a kernel of an OpenCL file, and prints the CPU seconds of the best of REPEATS launches.
// usage: opencl_launch FILE KERNEL REPEATS N GRID_X GRID_Y BLOCK_X BLOCK_Y BUFFER_FILE...
// The last buffer's file gets its contents after the first launch.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static char* read_file(const char* path, size_t* size) {
  FILE* file = fopen(path, "rb");
  fseek(file, 0, SEEK_END);
  char* bytes = calloc((*size = ftell(file)) + 1, 1);
  rewind(file);
  if (fread(bytes, 1, *size, file) != *size) exit(1);
  fclose(file);
  return bytes;
}

int main(int argc, char** argv) {
  int repeats = atoi(argv[3]), n = atoi(argv[4]), count = argc - 9;
  size_t size, block[] = {atoi(argv[7]), atoi(argv[8])};
  size_t threads[] = {atoi(argv[5]) * block[0], atoi(argv[6]) * block[1]};

  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, NULL)) return puts("no OpenCL platform"), 1;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  const char* source = read_file(argv[1], &size);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, "", NULL, NULL)) return puts("the build failed"), 1;
  cl_kernel kernel = clCreateKernel(program, argv[2], NULL);
  cl_mem buffer = NULL;
  char* bytes = NULL;
  for (int i = 0; i < count; ++i) {
    bytes = read_file(argv[9 + i], &size);
    buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, bytes, NULL);
    clSetKernelArg(kernel, i, sizeof buffer, &buffer);
  }
  clSetKernelArg(kernel, count, sizeof n, &n);

  double best = 1e9;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    clock_t start = clock();
    clEnqueueNDRangeKernel(queue, kernel, 2, NULL, threads, block, 0, NULL, NULL);
    clFinish(queue);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    best = seconds < best ? seconds : best;
    if (!repeat) clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL);
  }
  FILE* output = fopen(argv[argc - 1], "wb");
  fwrite(bytes, 1, size, output);
  fclose(output);
  printf("%g\n", best);
}
