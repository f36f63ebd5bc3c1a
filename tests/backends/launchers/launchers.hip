// Host functions for test_launchers.py. They use only the calls that the double of HIP has.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

// Each element of y is followed by one of padding.
template <class T> __global__ void row_sum(const T* x, T* y, int cols, int pitch) {
  extern __shared__ float partial[];
  float sum = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) sum += float(x[blockIdx.x * pitch + c]);
  partial[threadIdx.x] = sum;
  for (int step = blockDim.x / 2; step; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) y[2 * blockIdx.x] = T(partial[0]);
}

enum Bug {
  kNone,
  kSharedInElements,
  kBlockTooLarge,
  kPitchAsWidth,
  kLastRowLeftOut,
  kFillsPadding
};

template <class T>
void launch_row_sum(const T* x, T* y, int rows, int cols, int pitch, Bug bug, hipStream_t stream) {
  int block = 64;
  while (block < cols && (block < 1024 || bug == kBlockTooLarge)) block *= 2;
  size_t shared = bug == kSharedInElements ? block : block * sizeof(float);
  if (bug == kFillsPadding) (void)hipMemsetAsync(y, 0, rows * 2 * sizeof(T), stream);
  rows -= bug == kLastRowLeftOut;
  cols = bug == kPitchAsWidth ? pitch : cols;
  row_sum<T><<<rows, block, shared, stream>>>(x, y, cols, pitch);
}

__device__ int launches_so_far;
__global__ void add(const int* x, int* y, int amount) {
  y[threadIdx.x] = x[threadIdx.x] + amount + launches_so_far;
}
__global__ void count_launch() { ++launches_so_far; }
__global__ void point_to(int** table, int* target) { *table = target; }
__global__ void fill_through(int** table) { (*table)[threadIdx.x] = 7; }
__global__ void pick(int* y, int index) {
  int table[2][2] = {{y[0], 2}, {3, 4}};
  y[0] = table[0][index];
}
__global__ void copy_unset(int* y) {
  __shared__ int cells[2];
  if (threadIdx.x) cells[0] = 1;
  __syncthreads();
  y[threadIdx.x] = cells[threadIdx.x];
}

// Takes host memory, and does its own copies.
hipError_t add_on_host(const int* x, int* y, int n, hipStream_t stream) {
  int* device;
  if (hipError_t error = hipMalloc(&device, 8 * n)) return error;
  (void)hipMemcpyAsync(device, x, 4 * n, hipMemcpyHostToDevice, stream);
  add<<<1, n, 0, stream>>>(device, device + n, 1);
  (void)hipMemcpyAsync(y, device + n, 4 * n, hipMemcpyDeviceToHost, stream);
  (void)hipStreamSynchronize(stream);
  return hipFree(device);
}

struct Plan {
  const int* x;
  int n;
};
Plan* make_plan(const Plan& plan) { return new Plan(plan); }
void run_plan(Plan* plan, int* y, size_t& calls) {
  add<<<1, plan->n>>>(plan->x, y, 0);
  count_launch<<<1, 1>>>();
  static size_t so_far;
  calls = ++so_far;
}

struct Pair {
  int length;
  double half;
};
Pair measure(const char* text, dim3 shape) {
  const char* more = std::getenv("MORE");
  return {int(__builtin_strlen(text)) + (more ? std::atoi(more) : 0), shape.z / 2.0};
}

hipError_t act(const char* action, int* y, void* other) {
  const std::string what = action;
  std::printf("acting out %s\n", action);
  if (what == "crash") *(volatile int*)8 = 1;
  if (what == "exit") std::exit(0);
  if (what == "abort") std::fputs("last words\n", stderr), std::abort();
  if (what == "throw") throw std::runtime_error("no such tile");
  if (what == "refuse") return hipErrorInvalidValue;
  for (volatile bool spins = what == "spin"; spins;) continue;
  while (what == "sleep") sleep(1);
  if (what == "checked") {
    add<<<1, 2048>>>(y, y, 0);
    (void)hipGetLastError();
  }
  if (what == "overrun") y[4] = 1;
  if (what == "write") add<<<1, 4>>>(y, y, 1);
  if (what == "through") fill_through<<<1, 4>>>((int**)other);
  if (what == "subscript") pick<<<1, 1>>>(y, 2);
  if (what == "unset") copy_unset<<<1, 2>>>(y);
  return hipSuccess;
}
