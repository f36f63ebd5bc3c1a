// Sorts COUNT random keys with rocPRIM twice, and prints the second sort's CPU and wall seconds.
// usage: rocprim_sort COUNT
#include <hip/hip_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <random>
#include <rocprim/device/device_radix_sort.hpp>
#include <vector>

int main(int, char** argv) {
  const size_t count = atol(argv[1]), bytes = count * sizeof(unsigned);
  std::vector<unsigned> keys(count), sorted(count);
  std::generate(keys.begin(), keys.end(), std::mt19937{});
  unsigned *in, *out;
  void* scratch = nullptr;
  size_t scratch_bytes = 0;
  (void)hipMalloc(&in, bytes);
  (void)hipMalloc(&out, bytes);
  (void)hipMemcpy(in, keys.data(), bytes, hipMemcpyHostToDevice);
  (void)rocprim::radix_sort_keys(scratch, scratch_bytes, in, out, count);
  (void)hipMalloc(&scratch, scratch_bytes);

  double cpu = 0;
  std::chrono::duration<double> wall{};
  for (int repeat = 0; repeat < 2; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    const clock_t cpu_start = clock();
    if (rocprim::radix_sort_keys(scratch, scratch_bytes, in, out, count)) return 1;
    (void)hipDeviceSynchronize();
    cpu = double(clock() - cpu_start) / CLOCKS_PER_SEC;
    wall = std::chrono::steady_clock::now() - start;
  }
  (void)hipMemcpy(sorted.data(), out, bytes, hipMemcpyDeviceToHost);
  std::sort(keys.begin(), keys.end());
  if (keys != sorted) return puts("wrong result"), 1;
  printf("%g %g\n", cpu, wall.count());
}
