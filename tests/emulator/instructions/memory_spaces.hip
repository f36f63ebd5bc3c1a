#include <hip/hip_runtime.h>

#include <new>

__constant__ int weights[4] = {3, 5, 7, 11};
__device__ int launches = 40;
__device__ int table[128];

struct Arguments {
  char tag;
  int steps[5];
  const int* x;
};

__device__ __attribute__((noinline)) int exchange(int* anywhere, int value) {
  const int old = *anywhere;
  *anywhere = value;
  return old;
}

struct Scaler {
  __device__ virtual int apply(int x) const { return x * factor; }
  int factor = 6;
};

__device__ int static_lds(const int* x, int t) {
  __shared__ short tile[8][17];
  tile[t / 16][t % 16] = x[t];
  __syncthreads();
  return tile[t % 8][t / 8];
}

__device__ int dynamic_lds(const int* x, int t) {
  extern __shared__ int words[];
  extern __shared__ unsigned char bytes[];
  words[t] = x[t];
  __syncthreads();
  return bytes[4 * (127 - t) + 1];
}

__device__ int flat_pointers(const int* x, int t) {
  __shared__ int cells[128];
  __shared__ int* pointers[128];
  int own = 1;
  cells[t] = 2, table[t] = 3;
  pointers[t] = t % 4 == 0 ? &own : t % 4 == 1 ? cells + t : t % 4 == 2 ? table + t : nullptr;
  __syncthreads();
  const int old = pointers[t] ? exchange(pointers[t], x[t]) : 0;
  return old + own + cells[t] + table[t];
}

__device__ int copies(const int* x, int t) {
  alignas(16) __shared__ int staged[128];
  if (t < 16) reinterpret_cast<int4*>(staged)[t] = reinterpret_cast<const int4*>(x)[t];
  if (t == 70) memcpy(staged + 64, x + 64, 4 * (t - 38));
  if (t == 99) memset(staged + 96, 0, 128);
  __syncthreads();
  return staged[127 - t];
}

__device__ int aligned_by_hand(const int* x, int t) {
  __shared__ char raw[4 * 128 + 64];
  int* cells = reinterpret_cast<int*>((reinterpret_cast<size_t>(raw + 1) + 63) & ~size_t{63});
  cells[t] = x[t];
  __syncthreads();
  return cells[t ^ 64] + (cells + t - cells);
}

__device__ int object_in_lds(const int* x, int t) {
  alignas(Scaler) __shared__ char room[sizeof(Scaler)];
  if (t == 0) new (room) Scaler;
  __syncthreads();
  return reinterpret_cast<Scaler*>(room)->apply(x[t]);
}

__global__ void spaces(int which, Arguments arguments, int* y) {
  const int t = threadIdx.x, *x = arguments.x;
  switch (which) {
    case 0: y[t] = static_lds(x, t); break;
    case 1: y[t] = dynamic_lds(x, t); break;
    case 2: y[t] = flat_pointers(x, t); break;
    case 3: y[t] = copies(x, t); break;
    case 4: y[t] = aligned_by_hand(x, t); break;
    case 5: y[t] = object_in_lds(x, t); break;
    case 6: y[t] = weights[x[t] % 4] + arguments.steps[t % 5] + arguments.tag; break;
    case 7: __builtin_nontemporal_store(__ldg(x + t) + __builtin_nontemporal_load(x), y + t); break;
    case 8:
      if (t == 0) y[0] = ++launches;
      break;
    case 9:
      const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + t;
      int* out = y + 7 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
      out[0] = blockIdx.z, out[1] = blockIdx.y, out[2] = blockIdx.x;
      out[3] = threadIdx.z, out[4] = threadIdx.y, out[5] = t, out[6] = gridDim.z;
  }
}
