// Prints what CUDA's runtime answers. conformance.txt is its output on an H100, which the stand-in
// must repeat. It needs CUDA 13. To record it again:
//
//   nvcc -arch=sm_90 conformance.cu -o conformance && ./conformance > conformance.txt
#include <cuda_profiler_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#define SHOW(...) show(#__VA_ARGS__, (__VA_ARGS__))
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
#define LAUNCH(...) (__VA_ARGS__, show(#__VA_ARGS__, cudaGetLastError()))
#define OK(...) ((__VA_ARGS__) ? show("UNEXPECTED " #__VA_ARGS__, cudaGetLastError()) : void())

void show(const char* text, cudaError_t error) {
  printf("%s -> %s\n", text, cudaGetErrorName(error));
  cudaGetLastError();
}

__device__ int variable[4] = {1, 2, 3, 4};
__constant__ int constant[2];
__managed__ int managed_variable = 5;
__global__ void set(int* to, int value) { *to = value; }
__global__ void add(int* to) { *to += managed_variable + variable[1] + constant[1]; }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void empty() {}
__global__ void tiled(int* to) {
  __shared__ int tile[256];
  tile[threadIdx.x] = 1;
  __syncthreads();
  *to = tile[blockDim.x - 1];
}
void not_a_kernel() {}
void nothing(void*) {}
void callback(cudaStream_t, cudaError_t, void*) {}

const auto H2H = cudaMemcpyHostToHost, H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost,
           D2D = cudaMemcpyDeviceToDevice, ANY = cudaMemcpyDefault;
const cudaMemLocation gpu{cudaMemLocationTypeDevice, 0}, cpu{cudaMemLocationTypeHost, 0},
    absent{cudaMemLocationTypeDevice, 99};
int *device, *pinned, *managed, *pageable, *registered, number;
size_t size;
unsigned flags;
void* pointer;
cudaStream_t stream, other;
cudaEvent_t event, later;
cudaGraph_t graph;
cudaGraphExec_t executable;

int read(const int* from) { return cudaMemcpy(&number, from, 4, ANY), number; }

void last_error() {
  cudaSetDevice(99);
  VALUE(cudaPeekAtLastError());
  VALUE(cudaDeviceSynchronize());
  VALUE(cudaPeekAtLastError());
  cudaMalloc(&pointer, size_t(1) << 60);
  VALUE(cudaGetLastError());
  VALUE(cudaGetLastError());
  empty<<<0, 1>>>();
  empty<<<1, 1>>>();
  VALUE(cudaDeviceSynchronize());
  VALUE(cudaGetLastError() != cudaSuccess);
  for (int error : {0, 1, 2, 9, 98, 101, 209, 400, 600, 700, 701, 720, 900, 999, 12345})
    printf("%s: %s\n", cudaGetErrorName(cudaError_t(error)),
           cudaGetErrorString(cudaError_t(error)));
}

void devices() {
  cudaDeviceProp all;
  SHOW(cudaGetDeviceProperties(&all, 99));
  SHOW(cudaGetDeviceProperties(nullptr, 0));
  OK(cudaGetDeviceProperties(&all, 0));
#define PROPERTY(field, attribute)                                \
  OK(cudaDeviceGetAttribute(&number, cudaDevAttr##attribute, 0)); \
  printf(#field " = %lld, %d\n", (long long)all.field, number)
  PROPERTY(major, ComputeCapabilityMajor);
  PROPERTY(minor, ComputeCapabilityMinor);
  PROPERTY(warpSize, WarpSize);
  PROPERTY(sharedMemPerBlock, MaxSharedMemoryPerBlock);
  PROPERTY(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
  PROPERTY(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
  PROPERTY(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
  PROPERTY(regsPerBlock, MaxRegistersPerBlock);
  PROPERTY(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
  PROPERTY(maxThreadsPerBlock, MaxThreadsPerBlock);
  PROPERTY(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
  PROPERTY(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor);
  PROPERTY(maxThreadsDim[1], MaxBlockDimY);
  PROPERTY(maxThreadsDim[2], MaxBlockDimZ);
  PROPERTY(maxGridSize[0], MaxGridDimX);
  PROPERTY(maxGridSize[2], MaxGridDimZ);
  PROPERTY(totalConstMem, TotalConstantMemory);
  PROPERTY(memPitch, MaxPitch);
  PROPERTY(textureAlignment, TextureAlignment);
  PROPERTY(texturePitchAlignment, TexturePitchAlignment);
  PROPERTY(unifiedAddressing, UnifiedAddressing);
  PROPERTY(managedMemory, ManagedMemory);
  PROPERTY(concurrentManagedAccess, ConcurrentManagedAccess);
  PROPERTY(cooperativeLaunch, CooperativeLaunch);
  PROPERTY(memoryPoolsSupported, MemoryPoolsSupported);
  PROPERTY(canMapHostMemory, CanMapHostMemory);
  PROPERTY(hostRegisterSupported, HostRegisterSupported);
  SHOW(cudaDeviceGetAttribute(&number, cudaDeviceAttr(0), 0));
  SHOW(cudaDeviceGetAttribute(&number, cudaDeviceAttr(9999), 0));
  SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 99));
  SHOW(cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
  SHOW(cudaGetDeviceCount(nullptr));
  SHOW(cudaGetDevice(nullptr));
  SHOW(cudaSetDevice(-1));
  SHOW(cudaInitDevice(0, 0, 0));
  SHOW(cudaInitDevice(99, 0, 0));
  VALUE(cudaRuntimeGetVersion(&number), number / 1000);
  VALUE(cudaGetDeviceFlags(&flags), flags);
  SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  VALUE(cudaGetDeviceFlags(&flags), flags);
  SHOW(cudaSetDeviceFlags(3));
  SHOW(cudaSetDeviceFlags(0x1000));
  for (int limit : {0, 2, 3, 4, 5, 99}) {
    size = 0;
    SHOW(cudaDeviceGetLimit(&size, cudaLimit(limit)));
    VALUE(size);
  }
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  VALUE(cudaDeviceGetLimit(&size, cudaLimitStackSize), size);
  SHOW(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 << 20));
  VALUE(cudaDeviceGetLimit(&size, cudaLimitPrintfFifoSize), size);
  cudaFuncCache cache;
  SHOW(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
  VALUE(cudaDeviceGetCacheConfig(&cache), cache);
  SHOW(cudaDeviceSetCacheConfig(cudaFuncCache(9)));
  int lowest, highest;
  VALUE(cudaDeviceGetStreamPriorityRange(&lowest, &highest), lowest);
  VALUE(highest);
  VALUE(cudaDeviceCanAccessPeer(&number, 0, 0), number);
  SHOW(cudaDeviceCanAccessPeer(&number, 0, 99));
  SHOW(cudaDeviceEnablePeerAccess(0, 0));
  SHOW(cudaDeviceEnablePeerAccess(99, 0));
  SHOW(cudaDeviceDisablePeerAccess(0));
  SHOW(cudaDeviceGetP2PAttribute(&number, cudaDevP2PAttrAccessSupported, 0, 0));
  SHOW(cudaProfilerStart());
  SHOW(cudaProfilerStop());
  OK(cudaMemcpyToSymbol(variable, &(number = 9), 4));
  SHOW(cudaDeviceReset());
  VALUE(cudaMemcpyFromSymbol(&number, variable, 4), number);
  SHOW(cudaFree(nullptr));
}

void allocations() {
  VALUE(pointer = device, cudaMalloc(&pointer, 0) || pointer);
  VALUE(pointer = device, cudaMallocHost(&pointer, 0) || pointer);
  SHOW(cudaMallocManaged(&pointer, 0));
  SHOW(cudaMallocManaged(&pointer, 4, 0));
  SHOW(cudaMallocManaged(&pointer, 4, cudaMemAttachSingle));
  SHOW(cudaMalloc(nullptr, 4));
  SHOW(cudaHostAlloc(&pointer, 4, 0x100));
  VALUE(size_t(device) % 256);
  VALUE(cudaMallocPitch(&pointer, &size, 100, 3), size);
  SHOW(cudaFree(device + 1));
  SHOW(cudaFree(pageable));
  SHOW(cudaFree(registered));
  SHOW(cudaFreeHost(nullptr));
  SHOW(cudaFreeHost(pageable));
  SHOW(cudaHostRegister(registered, 4, 0));
  SHOW(cudaHostRegister(pinned, 4, 0));
  SHOW(cudaHostRegister(device, 4, 0));
  SHOW(cudaHostRegister(pageable, 0, 0));
  SHOW(cudaHostRegister(pageable, 4, 0x100));
  SHOW(cudaHostUnregister(pageable));
  SHOW(cudaHostUnregister(pinned));
  SHOW(cudaHostUnregister(registered + 1));
  cudaPointerAttributes about;
  int* symbol;
  OK(cudaGetSymbolAddress((void**)&symbol, variable));
  for (int* each : {device + 1, pinned + 1, managed + 1, registered + 1, pageable, symbol,
                    &managed_variable, (int*)nullptr}) {
    SHOW(cudaPointerGetAttributes(&about, each));
    printf("type %d, device %d, on the device %d, on the host %d\n", about.type, about.device,
           about.devicePointer == each, about.hostPointer == each);
    SHOW(cudaHostGetDevicePointer(&pointer, each, 0));
    flags = 99;
    SHOW(cudaHostGetFlags(&flags, each));
    VALUE(flags);
  }
  SHOW(cudaMemPrefetchAsync(managed, 4, gpu, 0, stream));
  VALUE(cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributeLastPrefetchLocation, managed, 4),
        number);
  SHOW(cudaMemPrefetchAsync(managed, 4, cpu, 0, stream));
  SHOW(cudaMemPrefetchAsync(managed, 4, absent, 0, stream));
  SHOW(cudaMemPrefetchAsync(managed, 4, gpu, 1, stream));
  SHOW(cudaMemPrefetchAsync(managed, 0, gpu, 0, stream));
  SHOW(cudaMemPrefetchAsync(device, 4, gpu, 0, stream));
  SHOW(cudaMemPrefetchAsync(pinned, 4, gpu, 0, stream));
  SHOW(cudaMemAdvise(managed, 4, cudaMemAdviseSetPreferredLocation, cpu));
  VALUE(cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttributePreferredLocation, managed, 4),
        number);
  for (int attribute = 1; attribute < 10; ++attribute)
    VALUE(number = 99,
          cudaMemRangeGetAttribute(&number, 4, cudaMemRangeAttribute(attribute), managed, 4),
          number);
  SHOW(cudaMemAdvise(managed, 4, cudaMemAdviseSetAccessedBy, absent));
  SHOW(cudaMemAdvise(managed, 4, cudaMemoryAdvise(100), gpu));
  SHOW(cudaMemAdvise(device, 4, cudaMemAdviseSetReadMostly, gpu));
  SHOW(cudaStreamAttachMemAsync(stream, managed));
  SHOW(cudaStreamAttachMemAsync(stream, device));
  SHOW(cudaStreamAttachMemAsync(nullptr, managed));
  cudaMemPool_t pool;
  SHOW(cudaDeviceGetDefaultMemPool(&pool, 99));
  SHOW(cudaDeviceGetMemPool(&pool, 99));
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  SHOW(cudaMemPoolDestroy(pool));
  VALUE(pointer = device, cudaMallocAsync(&pointer, 0, stream) || pointer);
  OK(cudaMallocAsync(&pointer, 512, stream));
  VALUE(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &size), size);
  SHOW(cudaFreeAsync(pointer, stream));
  SHOW(cudaFreeAsync(nullptr, stream));
  SHOW(cudaFreeAsync(pageable, stream));
  SHOW(cudaFreeAsync(pinned, stream));
  SHOW(cudaFreeAsync(managed, stream));
  OK(cudaMalloc(&pointer, 4));
  SHOW(cudaFreeAsync(pointer, stream));
  SHOW(cudaFree(pinned));
  SHOW(cudaFreeHost(device));
  SHOW(cudaFreeHost(managed));
}

void copies() {
  const char* const names[] = {"device", "pinned", "managed", "pageable"};
  int* const ends[] = {device, pinned, managed, pageable};
  for (int to = 0; to < 4; ++to)
    for (int from = 0; from < 4; ++from) {
      printf("%s from %s, by kind:", names[to], names[from]);
      for (int kind = 0; kind < 6; ++kind)
        printf(" %d", cudaMemcpy(ends[to] + 1, ends[from], 4, cudaMemcpyKind(kind)));
      printf("\n");
    }
  SHOW(cudaMemcpy(nullptr, nullptr, 0, H2D));
  SHOW(cudaMemcpy(nullptr, pageable, 4, H2D));
  SHOW(cudaMemcpy(device, nullptr, 4, H2D));
  SHOW(cudaMemcpy(device, pageable, 4, cudaMemcpyKind(1024)));
  SHOW(cudaMemset(nullptr, 0, 0));
  SHOW(cudaMemset(nullptr, 0, 4));
  VALUE(cudaMemset(device, 0x102, 4), read(device));
  SHOW(cudaMemset2D(device, 4, 0, 8, 2));
  SHOW(cudaMemcpy2D(device, 4, pageable, 8, 8, 2, H2D));
  SHOW(cudaMemcpy2D(device, 4, pageable, 8, 8, 1, H2D));
  SHOW(cudaMemcpy2D(device, 8, pageable, 8, 8, 2, D2H));
  SHOW(cudaMemcpyPeer(device, 0, device + 1, 99, 4));
  cudaMemcpy3DParms box{};
  SHOW(cudaMemcpy3D(nullptr));
  SHOW(cudaMemcpy3D(&box));
  box.srcPtr = {pageable, 16, 16, 2}, box.dstPtr = {device, 16, 16, 2};
  box.extent = {16, 2, 2}, box.kind = H2D;
  SHOW(cudaMemcpy3D(&box));
  SHOW(box.extent.width = 32, cudaMemcpy3D(&box));
  SHOW(cudaMemcpyToSymbol(number, pageable, 4));
  SHOW(cudaMemcpyToSymbol(variable, pageable, 4, 0, D2H));
  SHOW(cudaMemcpyFromSymbol(pageable, variable, 4, 0, H2D));
  SHOW(cudaGetSymbolAddress(&pointer, number));
  VALUE(cudaGetSymbolSize(&size, variable), size);
  VALUE(cudaMemcpyFromSymbol(&number, managed_variable, 4), number);
  OK(cudaMemcpyToSymbol(constant, &(number = 10), 4, 4));
  managed_variable += 100;
  set<<<1, 1>>>(device, 1000), add<<<1, 1>>>(device);
  VALUE(read(device));
}

// Holds up a stream until the call has returned, or until it has plainly been waiting.
enum { kBefore, kInCall, kReturned, kGaveUp };
int stage;
void hold(void*) {
  while (__atomic_load_n(&stage, __ATOMIC_SEQ_CST) == kBefore) usleep(1000);
  for (int n = 0; n < 200 && __atomic_load_n(&stage, __ATOMIC_SEQ_CST) == kInCall; ++n)
    usleep(1000);
  __sync_bool_compare_and_swap(&stage, kInCall, kGaveUp);
}

template <class F> void waits(const char* text, cudaStream_t held, F call) {
  OK(call()), OK(cudaDeviceSynchronize());
  stage = kBefore;
  OK(cudaLaunchHostFunc(held, hold, nullptr));
  __atomic_store_n(&stage, kInCall, __ATOMIC_SEQ_CST);
  OK(call());
  printf("%s %s\n", text,
         __sync_bool_compare_and_swap(&stage, kInCall, kReturned) ? "returns" : "waits");
  OK(cudaDeviceSynchronize());
}
#define WAITS(...) waits(#__VA_ARGS__, nullptr, [] { return __VA_ARGS__; })
#define WAITS_FOR(held, ...) \
  waits("behind " #held ", " #__VA_ARGS__, held, [] { return __VA_ARGS__; })

void plain_waits() {
  WAITS(cudaMemcpy(device, pageable, 4, H2D));
  WAITS(cudaMemcpy(device, pinned, 4, H2D));
  WAITS(cudaMemcpy(pinned, device, 4, D2H));
  WAITS(cudaMemcpy(pinned, pinned + 1, 4, H2H));
  WAITS(cudaMemcpy(device, device + 1, 4, D2D));
  WAITS(cudaMemcpy(device, device + 1, 4, ANY));
  WAITS(cudaMemcpy(managed, device, 4, D2D));
  WAITS(cudaMemcpy(managed, device, 4, ANY));
  WAITS(cudaMemcpy(device, managed, 4, ANY));
  WAITS(cudaMemcpy(managed, pageable, 4, ANY));
  WAITS(cudaMemcpy(pinned, device, 4, D2D));
  WAITS(cudaMemcpy(device, pageable, 0, H2D));
  WAITS(cudaMemcpyToSymbol(variable, pageable, 4));
  WAITS(cudaMemcpy2D(device, 8, pageable, 8, 4, 2, H2D));
  WAITS(cudaMemcpy2D(device, 8, device + 8, 8, 4, 2, D2D));
  WAITS(cudaMemcpyPeer(device, 0, device + 1, 0, 4));
  WAITS(cudaMemset(device, 0, 4));
  WAITS(cudaMemset(device + 1, 0, 4));
  WAITS(cudaMemset(pinned, 0, 4));
  WAITS(cudaMemset(managed, 0, 4));
  WAITS(cudaMemset2D(device, 8, 0, 4, 2));
  WAITS(cudaMemcpy(pageable, pageable + 1, 4, H2H));
  WAITS(cudaMemcpyToSymbol(variable, device, 4, 0, D2D));
}

void other_waits() {
  WAITS(cudaMemcpyAsync(device, pageable, 4, H2D));
  WAITS(cudaMemcpyAsync(pageable, device, 4, D2H));
  WAITS(cudaMemcpyAsync(pinned, device, 4, D2H));
  WAITS(cudaMemcpyAsync(pinned, pinned + 1, 4, H2H));
  WAITS(cudaMemcpyAsync(pinned, pinned + 1, 4, ANY));
  WAITS(cudaMemcpyAsync(pinned, pageable, 4, ANY));
  WAITS(cudaMemcpyAsync(managed, managed + 1, 4, ANY));
  WAITS(cudaMemcpyAsync(managed, pinned, 4, ANY));
  WAITS(cudaMemcpyAsync(managed, pageable, 4, ANY));
  WAITS(cudaMemcpy2DAsync(device, 8, pageable, 8, 4, 2, H2D));
  WAITS(cudaMemcpyAsync(pageable, managed, 4, ANY));
  WAITS(cudaMemcpyAsync(pinned, managed, 4, ANY));
  WAITS(cudaMemsetAsync(pinned, 0, 4));
  WAITS(cudaMalloc(&pointer, 4));
  WAITS(cudaFree(nullptr));
  WAITS(cudaStreamSynchronize(stream));
  WAITS(cudaStreamSynchronize(other));
  WAITS(cudaStreamSynchronize(cudaStreamPerThread));
  WAITS_FOR(stream, cudaStreamSynchronize(nullptr));
  WAITS_FOR(stream, cudaMemcpy(pageable, device, 4, D2H));
  WAITS_FOR(other, cudaMemcpy(pageable, device, 4, D2H));
  WAITS_FOR(other, cudaMalloc(&pointer, 4), cudaFree(pointer));
  WAITS_FOR(other, cudaMallocHost(&pointer, 4), cudaFreeHost(pointer));
  WAITS_FOR(other, cudaHostRegister(pageable, 4096, 0), cudaHostUnregister(pageable));
  WAITS_FOR(other, cudaMallocAsync(&pointer, 4, stream), cudaFree(pointer));
  WAITS_FOR(other, cudaMalloc(&pointer, 4), cudaFreeAsync(pointer, stream));
}

void streams() {
  cudaStream_t made;
  cudaEvent_t untimed;
  float time;
  unsigned long long id, other_id;
  SHOW(cudaStreamCreateWithFlags(&made, 2));
  OK(cudaStreamCreateWithPriority(&made, 0, -100));
  VALUE(cudaStreamGetPriority(made, &number), number);
  OK(cudaStreamCreateWithPriority(&made, 0, 100));
  VALUE(cudaStreamGetPriority(made, &number), number);
  SHOW(cudaStreamGetFlags(nullptr, &flags));
  VALUE(cudaStreamGetFlags(other, &flags), flags);
  VALUE(cudaStreamGetId(stream, &id) || cudaStreamGetId(other, &other_id) || id == other_id);
  SHOW(cudaStreamDestroy(nullptr));
  SHOW(cudaStreamDestroy(cudaStreamPerThread));
  SHOW(cudaStreamWaitEvent(stream, nullptr));
  SHOW(cudaStreamWaitEvent(stream, event));
  SHOW(cudaStreamWaitEvent(stream, event, 1));
  SHOW(cudaStreamWaitEvent(stream, event, 2));
  SHOW(cudaStreamAddCallback(stream, callback, nullptr, 1));
  SHOW(cudaStreamAddCallback(stream, nullptr, nullptr, 0));
  SHOW(cudaEventCreateWithFlags(&untimed, 0x100));
  SHOW(cudaEventCreateWithFlags(&untimed, 0x80000000));
  SHOW(cudaEventCreateWithFlags(&untimed, cudaEventInterprocess));
  OK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  SHOW(cudaEventQuery(event));
  SHOW(cudaEventSynchronize(event));
  SHOW(cudaEventElapsedTime(&time, event, later));
  SHOW(cudaEventRecord(nullptr));
  SHOW(cudaEventRecordWithFlags(event, stream, 1));
  SHOW(cudaEventDestroy(nullptr));
  OK(cudaEventRecord(event)), OK(cudaEventRecord(untimed)), OK(cudaDeviceSynchronize());
  SHOW(cudaEventElapsedTime(&time, event, untimed));
  SHOW(cudaEventElapsedTime(nullptr, event, event));
  stage = kBefore;
  OK(cudaLaunchHostFunc(stream, hold, nullptr)), OK(cudaEventRecord(later, stream));
  VALUE(cudaStreamQuery(stream));
  VALUE(cudaGetLastError());
  VALUE(cudaEventQuery(later));
  VALUE(cudaGetLastError());
  VALUE(cudaEventElapsedTime(&time, event, later));
  VALUE(cudaGetLastError());
  SHOW(cudaStreamQuery(nullptr));
  __atomic_store_n(&stage, kReturned, __ATOMIC_SEQ_CST);
  OK(cudaDeviceSynchronize());
}

void launches() {
  LAUNCH(empty<<<0, 1>>>());
  LAUNCH(empty<<<1, 0>>>());
  LAUNCH(empty<<<1, 1025>>>());
  LAUNCH(empty<<<1, dim3(1, 1, 65)>>>());
  LAUNCH(empty<<<1, dim3(64, 32)>>>());
  LAUNCH(empty<<<dim3(1, 65536), 1>>>());
  LAUNCH(empty<<<1u << 31, 1>>>());
  LAUNCH(bounded<<<1, 65>>>());
  LAUNCH(tiled<<<1, 1, 47 << 10>>>(device));
  LAUNCH(tiled<<<1, 1, (47 << 10) + 1>>>(device));
  const auto most = cudaFuncAttributeMaxDynamicSharedMemorySize;
  const auto carveout = cudaFuncAttributePreferredSharedMemoryCarveout;
  cudaFuncAttributes about;
  OK(cudaFuncGetAttributes(&about, tiled));
  VALUE(about.sharedSizeBytes), VALUE(about.maxDynamicSharedSizeBytes);
  VALUE(about.maxThreadsPerBlock), VALUE(about.preferredShmemCarveout);
  VALUE(about.ptxVersion), VALUE(about.binaryVersion), VALUE(about.numRegs > 0);
  VALUE(about.localSizeBytes);
  VALUE(cudaFuncGetAttributes(&about, bounded), about.maxThreadsPerBlock);
#define BLOCKS(...) \
  VALUE(number = -1, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, __VA_ARGS__), number)
  BLOCKS(tiled, 32, 0), BLOCKS(tiled, 96, 0), BLOCKS(tiled, 1024, 0), BLOCKS(tiled, 1025, 0);
  BLOCKS(tiled, 32, 20000), BLOCKS(tiled, 32, 60000), BLOCKS(bounded, 128, 0);
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, tiled, 0, 0));
  int grid;
  VALUE(cudaOccupancyMaxPotentialBlockSize(&grid, &number, tiled), number);
  VALUE(cudaOccupancyMaxPotentialBlockSize(&grid, &number, bounded), number);
  VALUE(cudaOccupancyAvailableDynamicSMemPerBlock(&size, tiled, 1, 32), size);
  VALUE(cudaOccupancyAvailableDynamicSMemPerBlock(&size, tiled, 8, 32), size);
  VALUE(cudaOccupancyAvailableDynamicSMemPerBlock(&size, empty, 8, 32), size);
  VALUE(cudaOccupancyAvailableDynamicSMemPerBlock(&size, empty, 7, 32), size);
  SHOW(cudaOccupancyAvailableDynamicSMemPerBlock(&size, empty, 3, 1024));
  SHOW(cudaFuncSetAttribute(tiled, most, (226 << 10) + 1));
  SHOW(cudaFuncSetAttribute(tiled, most, -1));
  SHOW(cudaFuncSetAttribute(tiled, most, 226 << 10));
  VALUE(cudaFuncGetAttributes(&about, tiled), about.maxDynamicSharedSizeBytes);
  BLOCKS(tiled, 32, 60000);
  LAUNCH(tiled<<<1, 1, 226 << 10>>>(device));
  LAUNCH(empty<<<1, 1, 49 << 10>>>());
  SHOW(cudaFuncSetAttribute(tiled, most, 100));
  LAUNCH(tiled<<<1, 1, 101>>>(device));
  SHOW(cudaFuncSetAttribute(tiled, carveout, 101));
  SHOW(cudaFuncSetAttribute(tiled, carveout, 50));
  VALUE(cudaFuncGetAttributes(&about, tiled), about.preferredShmemCarveout);
  SHOW(cudaFuncSetAttribute(tiled, cudaFuncAttribute(0), 1));
  SHOW(cudaFuncSetCacheConfig(tiled, cudaFuncCachePreferShared));
  SHOW(cudaFuncSetCacheConfig(tiled, cudaFuncCache(9)));
  const char* name;
  size_t offset;
  VALUE(cudaFuncGetName(&name, (void*)set) || strcmp(name, "_Z3setPii"));
  VALUE(cudaFuncGetParamInfo((void*)set, 1, &offset, &size), 100 * offset + size);
  SHOW(cudaFuncGetParamInfo((void*)set, 2, &offset, &size));
  SHOW(cudaLaunchKernel((void*)empty, 1, 1, nullptr));
  SHOW(cudaLaunchKernel((void*)set, 1, 1, nullptr));
  SHOW(cudaLaunchKernel((void*)empty, 0, 1, nullptr));
  SHOW(cudaLaunchCooperativeKernel((void*)empty, 2, 32, nullptr));
  SHOW(cudaLaunchCooperativeKernel((void*)empty, 100000, 32, nullptr));
  SHOW(cudaLaunchCooperativeKernel((void*)empty, 1, 1025, nullptr));
  cudaLaunchAttribute attribute{cudaLaunchAttributeCooperative};
  attribute.val.cooperative = 1;
  cudaLaunchConfig_t config{1, 1, 0, nullptr, &attribute, 1};
  VALUE(cudaLaunchKernelEx(&config, set, device, 7), read(device));
  SHOW(config.gridDim = 100000, cudaLaunchKernelEx(&config, empty));
  SHOW(config.gridDim = 0, cudaLaunchKernelEx(&config, empty));
  SHOW(config.gridDim = 1, attribute.id = cudaLaunchAttributeID(99),
       cudaLaunchKernelEx(&config, empty));
  cudaKernel_t kernel;
  SHOW(cudaGetKernel(&kernel, empty));
  SHOW(cudaLaunchKernel((void*)kernel, 1, 1, nullptr));
  LAUNCH(((void (*)())empty)());
  SHOW(cudaLaunchKernel((void*)nullptr, 1, 1, nullptr));
  SHOW(cudaFuncGetAttributes(&about, (void*)nullptr));
  SHOW(cudaFuncGetAttributes(&about, not_a_kernel));
  SHOW(cudaLaunchKernel((void*)not_a_kernel, 1, 1, nullptr));
}

template <class F> void captured(const char* text, cudaStream_t in, F call) {
  OK(cudaStreamBeginCapture(in, cudaStreamCaptureModeGlobal));
  const cudaError_t result = call(), ending = cudaStreamEndCapture(in, &graph);
  size = 0;
  if (graph) cudaGraphGetNodes(graph, nullptr, &size);
  printf("%s -> %s, ends with %s and %zu nodes\n", text, cudaGetErrorName(result),
         cudaGetErrorName(ending), size);
  cudaGetLastError();
}
#define CAPTURED(in, ...) \
  captured("capturing " #in ", " #__VA_ARGS__, in, [] { return __VA_ARGS__; })

void capture() {
  static cudaStreamCaptureStatus status;
  SHOW(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal));
  SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureMode(9)));
  SHOW(cudaStreamEndCapture(stream, &graph));
  OK(cudaEventRecord(later, other));
  CAPTURED(stream, set<<<1, 1, 0, stream>>>(device, 1), cudaGetLastError());
  CAPTURED(stream, set<<<0, 1, 0, stream>>>(device, 1), cudaGetLastError());
  CAPTURED(stream, set<<<1, 1>>>(device, 1), cudaGetLastError());
  CAPTURED(other, set<<<1, 1>>>(device, 1), cudaGetLastError());
  CAPTURED(stream, cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CAPTURED(stream, cudaMalloc(&pointer, 4));
  CAPTURED(stream, cudaMallocHost(&pointer, 4));
  CAPTURED(stream, cudaFree(nullptr));
  CAPTURED(stream, cudaMallocAsync(&pointer, 4, stream), cudaFreeAsync(pointer, stream));
  CAPTURED(stream, cudaMemcpy(device, pinned, 4, H2D));
  CAPTURED(other, cudaMemcpy(device, pinned, 4, H2D));
  CAPTURED(stream, cudaMemset(device, 0, 4));
  CAPTURED(other, cudaMemset(device, 0, 4));
  CAPTURED(stream, cudaMemsetAsync(device, 0, 4));
  CAPTURED(stream, cudaMemcpyAsync(device, pageable, 4, H2D, stream));
  CAPTURED(stream, cudaMemcpyAsync(pageable, device, 4, D2H, stream));
  CAPTURED(stream, cudaMemcpyAsync(pinned, pinned + 1, 4, H2H, stream));
  CAPTURED(stream, cudaLaunchHostFunc(stream, nothing, nullptr));
  CAPTURED(stream, cudaStreamAddCallback(stream, callback, nullptr, 0));
  CAPTURED(stream, cudaStreamSynchronize(stream));
  CAPTURED(stream, cudaStreamQuery(stream));
  CAPTURED(stream, cudaStreamSynchronize(other));
  CAPTURED(stream, cudaStreamQuery(other));
  CAPTURED(stream, cudaStreamSynchronize(nullptr));
  CAPTURED(other, cudaStreamSynchronize(nullptr));
  CAPTURED(other, cudaDeviceSynchronize());
  CAPTURED(stream, cudaStreamIsCapturing(nullptr, &status));
  CAPTURED(stream, cudaEventRecord(event, stream), cudaEventQuery(event));
  CAPTURED(stream, cudaEventRecord(event, stream), cudaEventSynchronize(event));
  CAPTURED(stream, cudaEventQuery(later));
  CAPTURED(stream, cudaEventSynchronize(later));
  CAPTURED(stream, cudaStreamWaitEvent(stream, later));
  CAPTURED(stream, cudaStreamWaitEvent(stream, later, cudaEventWaitExternal));
  CAPTURED(stream, cudaEventRecordWithFlags(later, stream, cudaEventRecordExternal));
  CAPTURED(stream, cudaEventRecord(event, stream), cudaStreamWaitEvent(nullptr, event));
  CAPTURED(stream, cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event));
  CAPTURED(stream, cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event),
           cudaMemsetAsync(device, 0, 4, other));
  CAPTURED(stream, cudaEventRecord(event, stream), cudaStreamWaitEvent(other, event),
           cudaStreamEndCapture(other, &graph));
  CAPTURED(stream, cudaMalloc(&pointer, 4), cudaMemsetAsync(device, 0, 4, stream));
  SHOW(cudaEventQuery(event));
  SHOW(cudaStreamWaitEvent(other, event));
  CAPTURED(stream, cudaMemsetAsync(device, 0, 4, stream), cudaEventRecord(event, stream));
  SHOW(cudaEventSynchronize(event));
  SHOW(cudaStreamWaitEvent(other, event));
  static float time;
  SHOW(cudaEventElapsedTime(&time, event, event));
  OK(cudaEventCreate(&event));
  CAPTURED(stream, cudaEventQuery(event));
  CAPTURED(stream, cudaStreamWaitEvent(stream, event));
  CAPTURED(stream, cudaEventRecord(event));
  CAPTURED(stream, cudaEventRecord(event, other));
  CAPTURED(stream, cudaMemPrefetchAsync(managed, 4, gpu, 0, stream));
  CAPTURED(stream, cudaMemcpyToSymbolAsync(variable, pinned, 4, 0, H2D, stream));
  CAPTURED(stream, cudaMemcpyAsync(device, pinned, 4, cudaMemcpyKind(9), stream));
  CAPTURED(stream, cudaLaunchCooperativeKernel((void*)empty, 2, 32, nullptr, 0, stream));
  CAPTURED(stream, cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, 4));
  CAPTURED(stream, cudaFreeAsync(device, stream));
  CAPTURED(cudaStreamPerThread, cudaMemsetAsync(pinned, 0, 4, cudaStreamPerThread));
}

void graphs() {
  cudaGraphNode_t first, second, found[2];
  cudaGraph_t changed;
  int value = 3;
  void* arguments[] = {&device, &value};
  cudaKernelNodeParams kernel{(void*)set, 1, 1, 0, arguments}, read_back;
  cudaMemsetParams fill{device, 0, 9, 4, 1, 1};
  cudaGraphExecUpdateResultInfo result;
  cudaGraphNodeType type;
  SHOW(cudaGraphCreate(&graph, 1));
  OK(cudaGraphCreate(&graph, 0));
  SHOW(cudaGraphAddMemsetNode(&first, graph, nullptr, 0, &fill));
  SHOW(cudaGraphAddKernelNode(&second, graph, &first, 1, &kernel));
  VALUE(cudaGraphNodeGetType(first, &type), type);
  VALUE(cudaGraphMemsetNodeGetParams(first, &fill), 10 * fill.value + fill.elementSize);
  VALUE(cudaGraphKernelNodeGetParams(second, &read_back), *(int*)read_back.kernelParams[1]);
  VALUE(read_back.func == (void*)set);
  SHOW(cudaGraphKernelNodeGetParams(first, &read_back));
  SHOW(cudaGraphAddDependencies(graph, &first, &second, nullptr, 1));
  SHOW(cudaGraphAddDependencies(graph, &first, &first, nullptr, 1));
  SHOW(cudaGraphRemoveDependencies(graph, &second, &first, nullptr, 1));
  VALUE(size = 2, cudaGraphGetEdges(graph, found, found + 1, nullptr, &(size = 1)),
        found[1] == second);
  VALUE(cudaGraphNodeGetDependencies(second, nullptr, nullptr, &size), size);
  SHOW(cudaGraphInstantiate(&executable, graph, 0x100));
  SHOW(cudaGraphInstantiate(&executable, graph, 9));
  OK(cudaGraphInstantiate(&executable, graph));
  VALUE(cudaGraphLaunch(executable, stream), read(device));
  VALUE(value = 4, cudaGraphExecKernelNodeSetParams(executable, second, &kernel));
  VALUE(cudaGraphLaunch(executable, nullptr), read(device));
  VALUE(cudaGraphNodeSetEnabled(executable, second, 0));
  VALUE(cudaGraphLaunch(executable, stream), read(device));
  CAPTURED(stream, cudaGraphLaunch(executable, stream));
  graph = nullptr;
  OK(cudaGraphCreate(&graph, 0)), OK(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &kernel));
  OK(cudaGraphInstantiate(&executable, graph)), OK(cudaGraphClone(&changed, graph));
  SHOW(cudaGraphExecUpdate(executable, changed, &result));
  cudaGraphNodeParams any{cudaGraphNodeTypeMemset};
  any.memset = {device, 0, 6, 4, 1, 1};
  SHOW(cudaGraphAddNode(&second, changed, nullptr, nullptr, 0, &any));
  SHOW(cudaGraphExecUpdate(executable, changed, &result));
  VALUE(result.result);
  SHOW(cudaGraphAddEmptyNode(found, graph, &second, 1));
  SHOW(kernel.gridDim = 0, cudaGraphAddKernelNode(found, graph, nullptr, 0, &kernel));
  SHOW(kernel.gridDim = 1, kernel.blockDim = 2048,
       cudaGraphAddKernelNode(found, graph, nullptr, 0, &kernel));
  SHOW(kernel.blockDim = 1, kernel.sharedMemBytes = 60000,
       cudaGraphAddKernelNode(found, graph, nullptr, 0, &kernel));
  SHOW(fill.elementSize = 3, cudaGraphAddMemsetNode(found, graph, nullptr, 0, &fill));
  SHOW(cudaGraphAddMemcpyNode1D(found, graph, nullptr, 0, device, pinned, 0, H2D));
  OK(cudaGraphAddEmptyNode(&second, graph, &first, 1));
  SHOW(cudaGraphAddDependencies(graph, &second, &first, nullptr, 1));
  SHOW(cudaGraphInstantiate(&executable, graph));
  SHOW(cudaGraphLaunch(nullptr, stream));
  SHOW(cudaGraphDestroy(nullptr));
}

void prepare() {
  OK(cudaMalloc(&device, 4096)), OK(cudaMemset(device, 0, 4096));
  OK(cudaMallocHost(&pinned, 4096)), OK(cudaMallocManaged(&managed, 4096));
  pageable = (int*)aligned_alloc(4096, 4096), registered = (int*)aligned_alloc(4096, 4096);
  for (int* each : {pinned, managed, pageable, registered}) memset(each, 0, 4096);
  OK(cudaHostRegister(registered, 4096, 0));
  OK(cudaStreamCreate(&stream)), OK(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  OK(cudaEventCreate(&event)), OK(cudaEventCreate(&later)), OK(cudaDeviceSynchronize());
}

// Each part has a process of its own, so that none depends on what another has left.
int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
#define PART(name)                                                     \
  if (printf("\n# " #name "\n"); !fork()) return prepare(), name(), 0; \
  if (wait(&number); number) VALUE(number)
  PART(last_error);
  PART(devices);
  PART(allocations);
  PART(copies);
  PART(plain_waits);
  PART(other_waits);
  PART(streams);
  PART(launches);
  PART(capture);
  PART(graphs);
}
