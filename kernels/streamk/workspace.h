// How one worker hands a partial sum to another.
#pragma once

#include "../gemm/tiling.h"

// Only a worker's first piece can start inside a tile, so each worker needs one slot and one flag.
// The flags must start as zeros, and every launch resets them to zero.
template <class G> struct Workspace {
  using Sum = Accumulator<G>;

  float* partials;  // [worker][Tile::m * Tile::n]
  int* flags;       // [worker]

  __device__ __forceinline__ void publish(int worker, const Sum& sum) const {
#pragma unroll
    for (int part = 0; part < Sum::kParts; ++part) slot(worker, part) = sum.parts[part];
    __threadfence();  // Other compute units can see this wave's stores.
    __syncthreads();  // Every wave has finished its stores and its fence.
    // mutate: equivalent `== 1`: any one thread will do
    if (threadIdx.x == 0) set_flag(worker, 1);
  }

  // Waits for `worker`, which must be resident or able to become so, and adds what it published.
  __device__ __forceinline__ void collect(int worker, Sum& sum) const {
    // mutate: equivalent `== 1`: any one thread will do
    if (threadIdx.x == 0) {
      // mutate: equivalent statement: the pause only saves memory traffic
      while (flag(worker) == 0) pause();
      set_flag(worker, 0);
    }
    __syncthreads();  // No wave continues until thread 0 has seen the flag.
    __threadfence();  // No wave reads from a stale cache.
#pragma unroll
    for (int part = 0; part < Sum::kParts; ++part) sum.parts[part] += slot(worker, part);
  }

 private:
  __device__ static void pause() {
#ifdef __NVCC__
    __nanosleep(64);
#else
    __builtin_amdgcn_s_sleep(1);
#endif
  }

  // A slot keeps the accumulator's own order, so that a wave's accesses are contiguous.
  __device__ auto& slot(int worker, int part) const {
    auto* parts = reinterpret_cast<typename G::Core::Result*>(partials);
    // mutate: equivalent `- part`, `- threadIdx`: slots stay apart, and worker 0 publishes nothing
    return parts[(worker * Sum::kParts + part) * G::kThreads + threadIdx.x];
  }

  __device__ int flag(int worker) const {
    return __hip_atomic_load(&flags[worker], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  }

  __device__ void set_flag(int worker, int value) const {
    __hip_atomic_store(&flags[worker], value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  }
};
