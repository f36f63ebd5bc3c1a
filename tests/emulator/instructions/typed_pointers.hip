// Clang 15 can still write clang 14's typed pointers, but not link the device libraries to them.
#include <hip/hip_runtime.h>

struct Node {
  Node* next;
  float value;
};
struct Scale {
  __device__ virtual float apply(float x) { return x * 0.5f; }
};
struct Shift : Scale {
  __device__ float apply(float x) override { return x + 2; }
};

__global__ void follows_pointers(float* y, unsigned* count, int scales) {
  __shared__ float cells[64];
  const int t = __builtin_amdgcn_workitem_id_x();
  Node last{nullptr, 1.5f}, first{&last, 2};
  Node* volatile list = &first;
  Scale scale;
  Shift shift;
  Scale* volatile chosen = scales ? &scale : &shift;
  cells[t] = t;
  __builtin_amdgcn_s_barrier();
  y[t] = chosen->apply(cells[63 - t]) + list->next->value + cells[3];
  atomicInc(count, 100);
}
