// A kernel with much code, for timing how long PTX takes to lower.
#include <cub/block/block_radix_sort.cuh>

extern "C" __global__ void sort(float* keys, int* values) {
  constexpr int kThreads = 256, kItems = 32;
  using Sort = cub::BlockRadixSort<float, kThreads, kItems, int>;
  __shared__ Sort::TempStorage storage;
  int first = (blockIdx.x * kThreads + threadIdx.x) * kItems;
  float own_keys[kItems];
  int own_values[kItems];
  for (int i = 0; i < kItems; ++i) own_keys[i] = keys[first + i], own_values[i] = values[first + i];
  Sort(storage).Sort(own_keys, own_values);
  for (int i = 0; i < kItems; ++i) keys[first + i] = own_keys[i], values[first + i] = own_values[i];
}
