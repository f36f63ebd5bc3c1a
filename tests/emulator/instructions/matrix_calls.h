// The frame around the calls that matrix_calls.py generates. A lane has 128 bytes of each operand.
#include <hip/hip_runtime.h>

struct alignas(128) Slot {
  unsigned char bytes[128];
};

// Becomes whichever type the builtin takes.
struct Operand {
  template <class T> __device__ operator T() const { return *reinterpret_cast<const T*>(slot); }
  const Slot* slot;
};

template <class T> __device__ void store(Slot* slot, T value) {
  *reinterpret_cast<T*>(slot) = value;
}

template <class Call> __device__ void each_lane(const void* operands, void* d, Call call) {
  const Slot* own = static_cast<const Slot*>(operands) + threadIdx.x;
  const auto operand = [=](int n) { return Operand{own + n * warpSize}; };
  store(static_cast<Slot*>(d) + threadIdx.x,
        call(operand(0), operand(1), operand(2), operand(3), operand(4)));
}

__global__ void copy_where(const unsigned char* from, unsigned char* to, const bool* wanted) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (wanted[at]) to[at] = from[at];
}
