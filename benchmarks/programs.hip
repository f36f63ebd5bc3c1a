// usage: programs path|start|launches|managed|steps|allocations COUNT.
// Prints the seconds that its loop took.
#include <hip/hip_runtime.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

__global__ void empty() {}
__global__ void set(int* p, int value) { *p = value; }

int main(int, char** argv) {
  const std::string mode = argv[1];
  const int count = std::stoi(argv[2]);
  if (mode == "path") return puts(argv[0]) < 0;
  empty<<<1, 1>>>();
  int* managed = nullptr;
  if (mode == "managed" || mode == "steps") {
    if (hipMallocManaged(&managed, 8) != hipSuccess) return 1;
    set<<<1, 1>>>(managed, 0);
    managed[1] = 0;
  }
  const auto start = std::chrono::steady_clock::now();
  if (mode == "launches")
    for (int i = 0; i < count; ++i) empty<<<1, 1>>>();
  for (int i = 0; mode == "managed" && i < count; ++i) {
    set<<<1, 1>>>(managed, i);
    if (hipDeviceSynchronize() != hipSuccess || *managed != i) return 1;
  }
  for (int i = 0; mode == "steps" && i < count; ++i) *(volatile int*)&managed[1] = i;
  std::vector<int*> buffers(mode == "allocations" ? count : 0);
  for (int*& buffer : buffers)
    if (hipMalloc(&buffer, 256) != hipSuccess) return 1;
  for (size_t i = 0; i < buffers.size(); ++i) set<<<1, 1>>>(buffers[i], i);
  for (size_t i = 0; i < buffers.size(); ++i) {
    int value = -1;
    hipMemcpy(&value, buffers[i], sizeof value, hipMemcpyDeviceToHost);
    if (value != int(i) || hipFree(buffers[i]) != hipSuccess) return 1;
  }
  if (hipDeviceSynchronize() != hipSuccess) return 1;
  printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
