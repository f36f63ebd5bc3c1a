// The calls whose arguments were different in CUDA 11 or 12, which VERSION chooses between.
#include <assert.h>
#include <stddef.h>
#include <string.h>

int cudaRuntimeGetVersion(int*), cudaGetDeviceProperties(void*, int), cudaThreadSynchronize(void);
int cudaGetDeviceProperties_v2(void*, int), cudaMallocManaged(void**, size_t, unsigned);
int cudaMemPrefetchAsync(void*, size_t, int, void*), cudaMemAdvise(void*, size_t, int, int);
int cudaMemRangeGetAttribute(int*, size_t, int, void*, size_t);
int cudaGraphCreate(void**, unsigned), cudaGraphAddEmptyNode(void**, void*, void**, size_t);
int cudaGraphAddDependencies(void*, void**, void**, size_t);
int cudaGraphRemoveDependencies(void*, void**, void**, size_t);
int cudaGraphGetEdges(void*, void**, void**, size_t*);
int cudaGraphInstantiate(void**, void*, void*, char*, size_t);
int cudaGraphExecUpdate(void*, void*, void*, int*);

int main(void) {
  int number, properties[259];
  assert(!cudaRuntimeGetVersion(&number) && number / 1000 == VERSION);
  memset(properties, -1, sizeof properties);
  assert(!(VERSION == 11 ? cudaGetDeviceProperties : cudaGetDeviceProperties_v2)(properties, 0));
  const int major = 90, words = VERSION == 11 ? 182 : 258;
  assert(properties[major] == 8 && properties[words - 1] == 0 && properties[words] == -1);

  void *memory, *graph, *nodes[2], *executable, *results[3];
  assert(!cudaMallocManaged(&memory, 4, 1) && !cudaMemPrefetchAsync(memory, 4, 1, 0));
  assert(!cudaMemRangeGetAttribute(&number, 4, 4, memory, 4) && number == 1);
  assert(!cudaMemAdvise(memory, 4, 3, -1));
  assert(!cudaMemRangeGetAttribute(&number, 4, 2, memory, 4) && number == -1);

  size_t edges;
  assert(!cudaGraphCreate(&graph, 0));
  for (int n = 0; n < 2; ++n) assert(!cudaGraphAddEmptyNode(nodes + n, graph, 0, 0));
  assert(!cudaGraphAddDependencies(graph, nodes, nodes + 1, 1));
  assert(!cudaGraphGetEdges(graph, 0, 0, &edges) && edges == 1);
  assert(!cudaGraphInstantiate(&executable, graph, VERSION == 11 ? results : 0, 0, 0));
  assert(!cudaGraphRemoveDependencies(graph, nodes, nodes + 1, 1));
  assert(cudaGraphExecUpdate(executable, graph, results, &number) == 910);
  assert((VERSION == 11 ? number : *(int*)results) == 2);
  return cudaThreadSynchronize();
}
