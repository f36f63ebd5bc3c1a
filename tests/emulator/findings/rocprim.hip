// Each kernel applies one of rocPRIM's primitives to one block's items, kItems to a thread.
#include <hip/hip_runtime.h>

#include <rocprim/block/block_discontinuity.hpp>
#include <rocprim/block/block_exchange.hpp>
#include <rocprim/block/block_histogram.hpp>
#include <rocprim/block/block_load.hpp>
#include <rocprim/block/block_radix_sort.hpp>
#include <rocprim/block/block_reduce.hpp>
#include <rocprim/block/block_scan.hpp>
#include <rocprim/block/block_sort.hpp>
#include <rocprim/block/block_store.hpp>
#include <rocprim/warp/warp_reduce.hpp>
#include <rocprim/warp/warp_scan.hpp>
#include <rocprim/warp/warp_sort.hpp>

using namespace rocprim;

constexpr int kBlock = 128, kItems = 2;

template <class T> struct Items {
  T mine[kItems];
  __device__ explicit Items(const T* x) { block_load_direct_blocked(threadIdx.x, x, mine); }
  __device__ void store(T* y) { block_store_direct_blocked(threadIdx.x, y, mine); }
};

// The lanes of a group from `valid` on take no part.
template <class T, int Lanes> __global__ void warp_sum(const T* x, T* y, int valid) {
  using Reduce = warp_reduce<T, Lanes>;
  __shared__ typename Reduce::storage_type storage[kBlock / Lanes];
  int group = threadIdx.x / Lanes;
  T sum;
  if (valid < Lanes) {
    Reduce().reduce(x[threadIdx.x], sum, valid, storage[group]);
  } else {
    Reduce().reduce(x[threadIdx.x], sum, storage[group]);
  }
  if (threadIdx.x % Lanes == 0) y[group] = sum;
}

template <class T, int Lanes> __global__ void warp_prefix(const T* x, T* y) {
  using Scan = warp_scan<T, Lanes>;
  __shared__ typename Scan::storage_type storage[kBlock / Lanes];
  Scan().inclusive_scan(x[threadIdx.x], y[threadIdx.x], storage[threadIdx.x / Lanes]);
}

template <class T, int Lanes> __global__ void warp_order(const T* x, T* y) {
  T key = x[threadIdx.x];
  warp_sort<T, Lanes>().sort(key);
  y[threadIdx.x] = key;
}

template <class T, block_reduce_algorithm Algorithm> __global__ void block_sum(const T* x, T* y) {
  Items<T> items(x);
  T sum;
  block_reduce<T, kBlock, Algorithm>().reduce(items.mine, sum);
  if (threadIdx.x == 0) y[0] = sum;
}

template <class T, block_scan_algorithm Algorithm> __global__ void block_prefix(const T* x, T* y) {
  Items<T> items(x), sums(x);
  block_scan<T, kBlock, Algorithm>().exclusive_scan(items.mine, sums.mine, T(0));
  sums.store(y);
}

template <class T> __global__ void block_order(const T* x, T* y) {
  T key = x[threadIdx.x];
  block_sort<T, kBlock>().sort(key);
  y[threadIdx.x] = key;
}

template <class T> __global__ void radix_order(const T* x, int* y) {
  Items<T> keys(x);
  int places[kItems];
  for (int i = 0; i < kItems; ++i) places[i] = threadIdx.x * kItems + i;
  block_radix_sort<T, kBlock, kItems, int>().sort(keys.mine, places);
  block_store_direct_blocked(threadIdx.x, y, places);
}

// With `barrier` false, the second exchange overwrites LDS that the first still reads.
template <class T> __global__ void reverse_stripes(const T* x, T* y, bool barrier) {
  using Exchange = block_exchange<T, kBlock, kItems>;
  __shared__ typename Exchange::storage_type storage;
  Items<T> items(x);
  int ranks[kItems];
  for (int i = 0; i < kItems; ++i) ranks[i] = kBlock * kItems - 1 - (threadIdx.x * kItems + i);
  Exchange().blocked_to_striped(items.mine, items.mine, storage);
  if (barrier) __syncthreads();
  Exchange().scatter_to_blocked(items.mine, items.mine, ranks, storage);
  items.store(y);
}

template <block_histogram_algorithm Algorithm>
__global__ void count(const unsigned char* x, unsigned* y) {
  __shared__ unsigned bins[kBlock];
  Items<unsigned char> items(x);
  block_histogram<unsigned char, kBlock, kItems, kBlock, Algorithm>().histogram(items.mine, bins);
  __syncthreads();
  y[threadIdx.x] = bins[threadIdx.x];
}

template <class T, block_load_method Load, block_store_method Store>
__global__ void copy(T* x, T* y, int n) {
  T items[kItems];
  bool partial = n < (kBlock * kItems);
  block_load<T, kBlock, kItems, Load> loader;
  partial ? loader.load(x, items, n) : loader.load(x, items);
  __syncthreads();
  block_store<T, kBlock, kItems, Store> storer;
  partial ? storer.store(y, items, n) : storer.store(y, items);
}
