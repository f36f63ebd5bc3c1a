// usage: program CASE right|wrong. The right form prints 7. The wrong form must give the kind in
// the comment.
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdio>
#include <string>
#include <thread>
#include <vector>

struct Mixed {
  char c;
  double d;
  int* p;
  short s[3];
};
__device__ int counter = 5;
__constant__ int table[2];
__global__ void set(int* p) { *p = 7; }
__global__ void copy(const int* from, int* to) { *to = *from; }
__global__ void is_positive(const int* from, int* to) {
  if (*from > 0) *to = 7;
}
__global__ void from_last_lane(int* to) {
  int value = __shfl_sync(~0u, 7, 31);
  if (threadIdx.x == 0) *to = value;
}
__global__ void indirect(int** p) { **p = 7; }
__global__ void layout(char a, Mixed m, bool b, float3 f) {
  *m.p = a + m.c + m.d + m.s[2] + b + f.z + 1;
}
__global__ void symbols(int* to) { *to = counter + table[1]; }
template <class F> __global__ void apply(F f) { f(); }

int main(int, char** argv) {
  std::string name = argv[1];
  bool wrong = argv[2] == std::string("wrong");
  int *out, *other, got = 0;
  cudaStream_t first, second;
  cudaEvent_t done;
  cudaMalloc(&out, 4), cudaMalloc(&other, 4), cudaEventCreate(&done);
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking),
      cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);

  if (name == "streams") {  // race
    set<<<1, 1, 0, first>>>(other);
    cudaEventRecord(done, first);
    if (!wrong) cudaStreamWaitEvent(second, done, 0);
    copy<<<1, 1, 0, second>>>(other, out);
  } else if (name == "pinned") {  // race
    int* pinned;
    cudaMallocHost(&pinned, 4);
    *pinned = 7;
    cudaMemcpyAsync(out, pinned, 4, cudaMemcpyHostToDevice, first);
    if (!wrong) cudaStreamSynchronize(first);
    *pinned = 8;
  } else if (name == "freed") {  // use-after-free
    int* fresh;
    for (int i = 0; i < 300; ++i) cudaMalloc(&fresh, 4);
    cudaFree(other), cudaMalloc(&fresh, 4);
    set<<<1, 1>>>(wrong ? other : fresh);
    set<<<1, 1>>>(out);
  } else if (name == "pointer") {  // bad-pointer
    int* managed;
    cudaMallocManaged(&managed, 4);
    set<<<1, 1>>>(wrong ? &got : managed);
    set<<<1, 1>>>(out);
  } else if (name == "copy") {  // out-of-bounds
    int host[2] = {7, 7};
    cudaMemcpy(out, host, wrong ? 8 : 4, cudaMemcpyHostToDevice);
  } else if (name == "unwritten") {  // uninitialized
    if (!wrong) cudaMemset(other, 1, 4);
    cudaMemset(out, 0, 4);
    is_positive<<<1, 1>>>(other, out);
  } else if (name == "shuffle") {  // uninitialized
    from_last_lane<<<1, wrong ? 20 : 32>>>(out);
  } else if (name == "launch") {  // bad-launch
    set<<<1, 1>>>(out);
    set<<<1, 2048>>>(out);
    if (!wrong && cudaGetLastError() == cudaSuccess) return 1;
  } else if (name == "opt_in") {  // bad-launch
    if (!wrong) cudaFuncSetAttribute(set, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000);
    set<<<1, 1, 50000>>>(out);
  } else if (name == "staged") {  // race
    std::vector<int> host(20000, 7);
    cudaMalloc(&other, 80000), cudaMemcpy(other, host.data(), 80000, cudaMemcpyHostToDevice);
    copy<<<1, 1, 0, wrong ? first : nullptr>>>(other, out);
  } else if (name == "pool") {  // use-after-free
    cudaMallocAsync(&other, 4, first), cudaFree(other), cudaMallocAsync(&other, 4, first);
    set<<<1, 1, 0, first>>>(other), copy<<<1, 1, 0, first>>>(other, out);
    if (!wrong) cudaStreamSynchronize(first);
    cudaFree(other);
  } else if (name == "peers") {  // bad-pointer
    cudaSetDevice(1), cudaMalloc(&other, 4);
    set<<<1, 1>>>(other);
    cudaSetDevice(0);
    wrong ? set<<<1, 1>>>(other) : (void)cudaMemcpyPeer(out, 0, other, 1, 4);
  } else if (name == "per_thread") {  // race
    std::thread([=] { set<<<1, 1, 0, cudaStreamPerThread>>>(other); }).join();
    copy<<<1, 1, 0, wrong ? cudaStreamPerThread : cudaStreamLegacy>>>(other, out);
  } else if (name == "template") {  // out-of-bounds
    apply<<<1, 1>>>([=] __device__() { out[wrong] = 7; });
  } else if (name == "textures") {  // these two are not emulated
    cudaArray_t array;
    cudaMallocArray(&array, nullptr, 1);
  } else if (name == "driver") {
    ((int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
  } else if (name == "nested") {  // the rest have a right form only
    int** table_of_pointers;
    cudaMalloc(&table_of_pointers, 8), cudaMemcpy(table_of_pointers, &out, 8, cudaMemcpyDefault);
    indirect<<<1, 1>>>(table_of_pointers);
  } else if (name == "relaunch") {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    cudaMallocAsync(&other, 4, first);
    set<<<1, 1, 0, first>>>(other), copy<<<1, 1, 0, first>>>(other, out);
    cudaStreamEndCapture(first, &graph), cudaGraphInstantiate(&executable, graph);
    for (int i = 0; i < 2; ++i)
      if (cudaGraphLaunch(executable, first) || cudaStreamSynchronize(first) || cudaFree(other))
        return 1;
  } else if (name == "layout") {
    layout<<<1, 1>>>(1, {1, 1, out, {0, 0, 1}}, true, {0, 0, 1});
  } else if (name == "lambda") {
    apply<<<1, 1>>>([=] __device__() { *out = 7; });
  } else if (name == "symbols") {
    int values[2] = {0, 2};
    cudaMemcpyToSymbol(table, values, 8);
    symbols<<<1, 1>>>(out);
  } else if (name == "launches") {
    for (int i = 0; i < 10000; ++i) set<<<1, 1>>>(out);
  }
  cudaDeviceSynchronize();
  cudaMemcpy(&got, out, 4, cudaMemcpyDeviceToHost);
  printf("%d\n", got);
}
