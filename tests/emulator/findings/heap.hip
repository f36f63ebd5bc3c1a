#include <hip/hip_runtime.h>

// The threads that test for a race are in different waves at either wave size.
constexpr int kLast = 127;

__global__ void sums(int* y, int n) {
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  y[id] = 0;
  for (int round = 0; round < 3; ++round) {
    volatile int* cells = new int[n];
    for (int i = 0; i < n; ++i) cells[i] = id + i;
    for (int i = 0; i < n; ++i) y[id] += cells[i];
    delete[] cells;
  }
}

// Each block pushes a node, and the last to finish adds them up and frees them.
struct Node {
  Node* next;
  int value;
};
__global__ void list(int* y, unsigned long long* head, unsigned* finished) {
  Node* node = new Node{nullptr, int(blockIdx.x)};
  node->next = (Node*)atomicExch(head, (unsigned long long)node);
  __threadfence();
  if (atomicAdd(finished, 1) != gridDim.x - 1) return;
  __threadfence();
  *y = 0;
  for (Node* next = (Node*)atomicAdd(head, 0); (node = next); delete node)
    *y += node->value, next = node->next;
}

__global__ void make(int** kept, unsigned long long bytes) {
  kept[threadIdx.x] = (int*)malloc(bytes);  // at:made
  if (kept[threadIdx.x]) kept[threadIdx.x][0] = 7 + threadIdx.x;
}

__global__ void take(int* y, int** kept, int index) {
  y[threadIdx.x] = kept[threadIdx.x][index];  // at:taken
  free(kept[threadIdx.x]);                    // at:freed
}

__global__ void release(char** kept, int offset) {
  free(kept[0] + offset);  // at:released
}

__global__ void shared(int* y, int waits) {
  __shared__ int* cells;
  if (threadIdx.x == 0) cells = new int[blockDim.x];
  __syncthreads();
  cells[threadIdx.x] = threadIdx.x;
  __syncthreads();
  y[threadIdx.x] = cells[kLast - threadIdx.x];  // at:early
  if (waits) __syncthreads();
  if (threadIdx.x == kLast) delete[] cells;  // at:early
}

__global__ void clash(int* y) {
  __shared__ int* cell;
  if (threadIdx.x == 0) cell = new int;
  __syncthreads();
  if (threadIdx.x % kLast == 0) *cell = threadIdx.x;  // at:clash
}
