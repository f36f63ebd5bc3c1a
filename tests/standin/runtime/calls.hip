// HIP's calls, with the results that HIP gives. Each case ends with 0 and prints nothing.
#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>
#include <pthread.h>

#include "cases.h"

__device__ int table[4] = {1, 2, 3, 4};
__global__ __launch_bounds__(128) void tiled(int* to) {
  __shared__ int tile[4096];
  tile[threadIdx.x] = 7;
  __syncthreads();
  if (!blockIdx.x && !threadIdx.x) *to = tile[blockDim.x - 1];
}

int linked() {
  int version;
  OK(hipRuntimeGetVersion(&version));
  return version / 10000000;
}

int attribute(hipDeviceAttribute_t which) {
  int value = -1;
  OK(hipDeviceGetAttribute(&value, which, 1));
  return value;
}

CASE(properties) {
  hipDeviceProp_t p;
  int count, device;
  char text[16];
  CHECK(linked() == atoi(getenv("LINKED")));
  OK(hipGetDeviceCount(&count)), CHECK(count == 2);
  FAILS(InvalidDevice, hipGetDeviceProperties(&p, 2)), FAILS(InvalidDevice, hipSetDevice(-1));
  OK(hipGetDeviceProperties(&p, 1));
  CHECK(!strcmp(p.gcnArchName, "gfx90a") && p.major == 9 && p.minor == 0 && p.warpSize == 64);
  CHECK(p.sharedMemPerBlock == 65536 && p.maxThreadsPerMultiProcessor == 2048);
  CHECK(p.multiProcessorCount == 8 && p.maxThreadsDim[2] == 1024 && p.managedMemory);
  CHECK(p.arch.hasDoubles && p.arch.has3dGrid && p.arch.hasThreadFenceSystem);
  CHECK(p.arch.hasWarpShuffle && !p.arch.hasFunnelShift && !p.arch.hasDynamicParallelism);
  CHECK(attribute(hipDeviceAttributeWarpSize) == 64 && !attribute(hipDeviceAttributeImageSupport));
  CHECK(attribute(hipDeviceAttributeMaxSharedMemoryPerBlock) == 65536);
  CHECK(attribute(hipDeviceAttributeMaxGridDimX) == p.maxGridSize[0]);
  CHECK(attribute(hipDeviceAttributeTotalGlobalMem) == 0x7fffffff);
  OK(hipDeviceGetPCIBusId(text, sizeof text, 1)), OK(hipDeviceGetByPCIBusId(&device, text));
  CHECK(device == 1);
  OK(hipDeviceGetName(text, 4, 0)), CHECK(!strcmp(text, "Emu"));
}

CASE(last_error) {
  CHECK(!strcmp(hipGetErrorName(hipErrorNotReady), "hipErrorNotReady"));
  CHECK(!strcmp(hipGetErrorString(hipErrorInvalidValue), "invalid argument"));
  FAILS(InvalidDevice, hipSetDevice(9)), FAILS(InvalidDevice, hipPeekAtLastError());
  pthread_t other;
  pthread_create(&other, 0, [](void* none) { return OK(hipGetLastError()), none; }, 0);
  pthread_join(other, 0);
  FAILS(InvalidDevice, hipGetLastError()), OK(hipGetLastError());
  FAILS(InvalidDevice, hipSetDevice(9)), OK(hipSetDevice(0));
  CHECK(hipGetLastError() == (linked() < 7 ? hipSuccess : hipErrorInvalidDevice));
}

CASE(launch_errors) {
  int* out = device_ints();
  set<<<0, 1>>>(out);
  CHECK(hipGetLastError() == (linked() == 5 ? hipErrorInvalidValue : hipErrorInvalidConfiguration));
  set<<<1, 2048>>>(out);
  CHECK(hipGetLastError() == (linked() == 6 ? hipErrorInvalidValue : hipErrorInvalidConfiguration));
  tiled<<<1, 256>>>(out), FAILS(LaunchFailure, hipGetLastError());
  tiled<<<1, 64, 65536>>>(out), FAILS(InvalidValue, hipGetLastError());
  FAILS(InvalidDeviceFunction, hipLaunchKernel((void*)linked, 1, 1, nullptr, 0, 0));
}

CASE(occupancy) {
  int blocks, grid, block, *out = device_ints();
  hipFuncAttributes a;
  OK(hipFuncGetAttributes(&a, (void*)tiled));
  CHECK(a.sharedSizeBytes == 16384 && a.maxThreadsPerBlock == 128 && a.numRegs > 0);
  CHECK(a.maxDynamicSharedSizeBytes == 49152);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, set, 256, 0)), CHECK(blocks == 8);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tiled, 64, 16384)), CHECK(blocks == 2);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, set, 2048, 0)), CHECK(blocks == 0);
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, tiled, 0, 0));
  CHECK(grid == 32 && block == 128);
  void* arguments[] = {&out};
  FAILS(CooperativeLaunchTooLarge, hipLaunchCooperativeKernel(tiled, 33, 128, arguments, 0, 0));
  OK(hipLaunchCooperativeKernel(tiled, grid, block, arguments, 0, 0)), CHECK(value_at(out) == 7);
}

CASE(other_launches) {
  int *first = device_ints(), *second = device_ints();
  hipEvent_t start, stop;
  float time = -1;
  OK(hipEventCreate(&start)), OK(hipEventCreate(&stop));
  hipExtLaunchKernelGGL(set, 1, 1, 0, new_stream(), start, stop, 0, first);
  OK(hipEventElapsedTime(&time, start, stop)), CHECK(time > 0 && value_at(first) == 7);
  OK(hipConfigureCall(1, 1, 0, 0)), OK(hipSetupArgument(&second, sizeof second, 0));
  OK(hipLaunchByPtr((void*)set)), CHECK(value_at(second) == 7);
}

CASE(fills_and_kinds) {
  int *d = device_ints(3), *e = device_ints(3), h[3], other[3];
  OK(hipMemsetD8(d, 1, 4)), OK(hipMemsetD16(d + 1, 0x203, 2)), OK(hipMemsetD32Async(d + 2, 9, 1));
  OK(hipMemcpyDtoD(e, d, 12)), OK(hipMemcpyDtoH(h, e, 12));
  CHECK(h[0] == 0x1010101 && h[1] == 0x2030203 && h[2] == 9);
  OK(hipMemcpy(other, e, 12, hipMemcpyHostToHost)), CHECK(other[2] == 9);
  CHECK(hipMemcpyHtoD(other, e, 12) == (linked() < 7 ? hipSuccess : hipErrorInvalidValue));
  FAILS(InvalidValue, hipMemcpy(other, h, 12, hipMemcpyHostToDevice));
  FAILS(InvalidMemcpyDirection, hipMemcpy(other, e, 12, hipMemcpyKind(5)));
  FAILS(InvalidValue, hipMemcpy(nullptr, e, 12, hipMemcpyDefault));
  OK(hipMemcpy(nullptr, nullptr, 0, hipMemcpyDefault)), OK(hipMemset(nullptr, 0, 0));
  FAILS(OutOfMemory, hipMalloc(&d, ~size_t(0))), FAILS(InvalidValue, hipFree(e + 1));
}

CASE(symbols) {
  int value = 9, *address;
  size_t size;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(table), &value, 4, 8));
  OK(hipMemcpyFromSymbolAsync(&value, HIP_SYMBOL(table), 4, 12, hipMemcpyDeviceToHost, 0));
  OK(hipGetSymbolAddress((void**)&address, HIP_SYMBOL(table)));
  OK(hipGetSymbolSize(&size, HIP_SYMBOL(table)));
  CHECK(value == 4 && size == 16 && value_at(address + 2) == 9);
  FAILS(InvalidSymbol, hipGetSymbolSize(&size, (const void*)&value));
}

CASE(rows_and_slices) {
  char from[2][3][4], to[2][3][4] = {};
  for (int n = 0; n < 24; ++n) (&from[0][0][0])[n] = n;
  hipPitchedPtr d;
  OK(hipMalloc3D(&d, {4, 3, 2})), CHECK(d.pitch == 256 && d.ysize == 3);
  OK(hipMemset3D(d, 99, {4, 3, 2}));
  hipMemcpy3DParms p = {};
  p.srcPtr = {from, 4, 4, 3}, p.srcPos = {1, 1, 0}, p.dstPtr = d, p.dstPos = {2, 0, 0};
  p.extent = {2, 2, 2}, p.kind = hipMemcpyHostToDevice;
  OK(hipMemcpy3D(&p)), OK(hipMemset2DAsync(d.ptr, d.pitch, 50, 1, 2));
  OK(hipMemcpy2D(to, 4, d.ptr, d.pitch, 4, 6, hipMemcpyDeviceToHost));
  CHECK(to[0][0][2] == 5 && to[1][1][3] == 22 && to[1][2][3] == 99 && to[1][0][1] == 99);
  CHECK(to[0][1][0] == 50 && to[0][2][0] == 99);
  FAILS(InvalidPitchValue, hipMemcpy2D(to, 3, d.ptr, d.pitch, 4, 6, hipMemcpyDeviceToHost));
  HIP_MEMCPY3D q = {};
  q.srcMemoryType = hipMemoryTypeDevice, q.srcDevice = d.ptr, q.srcPitch = 256, q.srcHeight = 3;
  q.dstMemoryType = hipMemoryTypeHost, q.dstHost = to, q.dstPitch = 4, q.dstHeight = 3;
  q.srcXInBytes = 3, q.WidthInBytes = q.Height = 1, q.Depth = 2;
  OK(hipDrvMemcpy3D(&q)), CHECK(to[0][0][0] == 6 && to[1][0][0] == 18);
  hip_Memcpy2D r = {};
  r.srcMemoryType = hipMemoryTypeDevice, r.srcDevice = d.ptr, r.srcPitch = 256, r.srcY = 3;
  r.dstMemoryType = hipMemoryTypeHost, r.dstHost = to, r.dstPitch = 4;
  r.srcXInBytes = 2, r.WidthInBytes = 1, r.Height = 2;
  OK(hipMemcpyParam2D(&r)), CHECK(to[0][0][0] == 17 && to[0][1][0] == 21);
}

CASE(pointers) {
  static int registered[4];
  int *d = device_ints(4), *managed, *mapped, local;
  hipPointerAttribute_t a;
  const auto type = [&] { return *(hipMemoryType*)&a; };  // the field's name differs by version
  OK(hipPointerGetAttributes(&a, d + 1));
  CHECK(type() == hipMemoryTypeDevice && a.devicePointer == d + 1 && !a.hostPointer);
  OK(hipPointerGetAttributes(&a, pinned_ints())),
      CHECK(type() == hipMemoryTypeHost && !a.isManaged);
  OK(hipMallocManaged(&managed, 4)), OK(hipPointerGetAttributes(&a, managed)), CHECK(a.isManaged);
  CHECK(hipPointerGetAttributes(&a, &local) == (linked() < 6 ? hipErrorInvalidValue : hipSuccess));
  void* base;
  size_t size, available;
  OK(hipMemGetAddressRange(&base, &size, d + 3)), CHECK(base == d && size == 16);
  OK(hipPointerGetAttribute(&base, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, managed));
  OK(hipMemGetInfo(&available, &size)), CHECK(base == managed && size - available == 16);
  OK(hipHostRegister(registered, 16, 0));
  FAILS(HostMemoryAlreadyRegistered, hipHostRegister(registered + 1, 4, 0));
  OK(hipHostGetDevicePointer((void**)&mapped, registered + 1, 0));
  set<<<1, 1>>>(mapped);
  OK(hipHostUnregister(registered)), CHECK(registered[1] == 7);
  FAILS(HostMemoryNotRegistered, hipHostUnregister(registered));
}

CASE(advice) {
  char* m;
  OK(hipMallocManaged(&m, 3 * 4096));
  const auto read = [&](hipMemRangeAttribute which, int page, int pages) {
    int value = -9;
    return OK(hipMemRangeGetAttribute(&value, 4, which, m + page * 4096, pages * 4096)), value;
  };
  OK(hipMemAdvise(m, 3 * 4096, hipMemAdviseSetReadMostly, 0));
  OK(hipMemAdvise(m + 4096, 1, hipMemAdviseUnsetReadMostly, 0));
  CHECK(read(hipMemRangeAttributeReadMostly, 2, 1) && !read(hipMemRangeAttributeReadMostly, 0, 3));
  OK(hipMemPrefetchAsync(m, 4096, 1)), OK(hipMemPrefetchAsync(m + 4096, 4096, 1));
  CHECK(read(hipMemRangeAttributeLastPrefetchLocation, 0, 2) == 1);
  CHECK(read(hipMemRangeAttributeLastPrefetchLocation, 0, 3) == hipInvalidDeviceId);
  OK(hipMemAdvise(m, 1, hipMemAdviseSetAccessedBy, 1));
  CHECK(read(hipMemRangeAttributeAccessedBy, 0, 1) == 1);
  FAILS(InvalidValue, hipMemPrefetchAsync(m, 4 * 4096, 0));
}

CASE(pools) {
  hipMemPool_t pool, usual;
  hipMemPoolProps properties = {hipMemAllocationTypePinned, {}, {hipMemLocationTypeDevice, 0}};
  void* memory;
  const auto read = [&](hipMemPoolAttr which) {
    uint64_t value = 1;
    return OK(hipMemPoolGetAttribute(pool, which, &value)), value;
  };
  OK(hipMemPoolCreate(&pool, &properties)), OK(hipDeviceSetMemPool(0, pool));
  OK(hipMallocAsync(&memory, 100, 0)), CHECK(read(hipMemPoolAttrUsedMemCurrent) == 100);
  OK(hipFreeAsync(memory, 0)), OK(hipDeviceSynchronize());
  CHECK(read(hipMemPoolAttrUsedMemCurrent) == 0 && read(hipMemPoolAttrUsedMemHigh) == 100);
  OK(hipMemPoolDestroy(pool)), OK(hipDeviceGetMemPool(&pool, 0));
  OK(hipDeviceGetDefaultMemPool(&usual, 0)), CHECK(pool == usual);
  FAILS(InvalidValue, hipMemPoolDestroy(usual));
}

CASE(streams_and_events) {
  hipStream_t stream;
  hipEvent_t timed, untimed;
  int priority, *gate = pinned_ints(), calls = 0;
  unsigned flags, mask = 5;
  float time;
  OK(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, -9));
  OK(hipStreamGetPriority(stream, &priority)), OK(hipStreamGetFlags(stream, &flags));
  CHECK(priority == -1 && flags == hipStreamNonBlocking);
  OK(hipEventCreate(&timed)), OK(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
  FAILS(InvalidHandle, hipEventElapsedTime(&time, timed, timed)), OK(hipEventQuery(timed));
  OK(hipStreamWaitValue32(stream, gate, 3, hipStreamWaitValueGte, ~0u));
  OK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void* n) { ++*(int*)n; }, &calls, 0));
  OK(hipEventRecord(timed, stream)), OK(hipEventRecord(untimed, stream));
  FAILS(NotReady, hipStreamQuery(stream)),
      FAILS(NotReady, hipEventElapsedTime(&time, timed, timed));
  OK(hipStreamDestroy(stream)), CHECK(calls == 0);
  __atomic_store_n(gate, 4, __ATOMIC_SEQ_CST);
  OK(hipEventSynchronize(untimed)), CHECK(calls == 1);
  FAILS(InvalidHandle, hipEventElapsedTime(&time, timed, untimed));
  CHECK(new_stream() != stream), FAILS(ContextIsDestroyed, hipStreamSynchronize(stream));
  OK(hipExtStreamCreateWithCUMask(&stream, 1, &mask)), OK(hipExtStreamGetCUMask(stream, 1, &flags));
  CHECK(flags == 5), FAILS(InvalidHandle, hipStreamDestroy(nullptr));
}

CASE(two_devices) {
  int *first = device_ints(), device;
  hipStream_t stream = new_stream();
  hipEvent_t event;
  size_t available, total;
  set<<<1, 1>>>(first);
  OK(hipMemcpyToSymbol(HIP_SYMBOL(table), first, 4, 0, hipMemcpyDeviceToDevice));
  OK(hipSetDevice(1)), OK(hipEventCreate(&event)),
      FAILS(InvalidHandle, hipEventRecord(event, stream));
  OK(hipMemcpyFromSymbol(&device, HIP_SYMBOL(table), 4)), CHECK(device == 1);
  int* second = device_ints();
  FAILS(PeerAccessNotEnabled, hipDeviceDisablePeerAccess(0)), OK(hipDeviceEnablePeerAccess(0, 0));
  FAILS(PeerAccessAlreadyEnabled, hipDeviceEnablePeerAccess(0, 0));
  OK(hipSetDevice(0)), OK(hipMemcpyPeer(second, 1, first, 0, 4));
  OK(hipSetDevice(1)), CHECK(value_at(second) == 7);
  hipCtx_t context;
  OK(hipDevicePrimaryCtxRetain(&context, 0)), OK(hipCtxPushCurrent(context));
  OK(hipGetDevice(&device)), CHECK(device == 0);
  OK(hipDeviceReset()), OK(hipMemGetInfo(&available, &total)), CHECK(available == total);
  FAILS(ContextIsDestroyed, hipStreamQuery(stream)), CHECK(value_at(second) == 7);
}

CASE(threads) {
  pthread_t threads[4];
  const auto work = [](void* none) {
    for (int round = 0; round < 20; ++round) {
      int *out, got = 0;
      OK(hipSetDevice(round % 2)), OK(hipMallocAsync((void**)&out, 4, hipStreamPerThread));
      set<<<1, 1, 0, hipStreamPerThread>>>(out);
      OK(hipMemcpy_spt(&got, out, 4, hipMemcpyDeviceToHost)), CHECK(got == 7), OK(hipFree(out));
    }
    return none;
  };
  for (pthread_t& thread : threads) pthread_create(&thread, 0, work, 0);
  for (pthread_t thread : threads) pthread_join(thread, 0);
}

CASE(static_destructor) {
  static struct Last {
    ~Last() { set<<<1, 1, 0, hipStreamPerThread>>>(out), CHECK(value_at(out) == 7); }
    int* out = device_ints();
  } last;
  set<<<1, 1, 0, hipStreamPerThread>>>(device_ints());
}

CASE(exit_in_callback) {
  OK(hipStreamAddCallback(0, [](hipStream_t, hipError_t, void*) { exit(0); }, 0, 0));
  OK(hipDeviceSynchronize()), CHECK(false);
}

CASE(host_halves) {
  volatile float wide = 2049;
  volatile _Float16 narrow = wide;
  CHECK(float(narrow) == 2048);
}

CASE(textures) {
  hipArray_t array;
  hipChannelFormatDesc format = {32, 0, 0, 0, hipChannelFormatKindFloat};
  if (wrong) OK(hipMallocArray(&array, &format, 4, 4, 0));
}
