// C code that is linked into every library of host functions. The process that calls them reaches
// the library's own runtime through it, and on a GPU also watches its launches and allocations.
#include <pthread.h>
#include <stdlib.h>

#ifdef __HIP_PLATFORM_NVIDIA__
#include <cuda_runtime_api.h>
#define API(name) cuda##name
#define WRAPPED(name) __wrap_cuda##name
#define REAL(name) __real_cuda##name
#define POP(prefix) prefix##cudaPopCallConfiguration
#else
#include <hip/hip_runtime_api.h>
#define API(name) hip##name
#define WRAPPED(name) __wrap_hip##name
#define REAL(name) __real_hip##name
#define POP(prefix) prefix##hipPopCallConfiguration
#endif

#define EXPORT __attribute__((visibility("default")))

typedef API(Error_t) Error;
typedef API(Stream_t) Stream;

// This must match `_Launch` in backends/gpu/host_calls.py.
typedef struct {
  const char* name;
  size_t shared;
  dim3 grid, block;
  int error;
  // Only NVIDIA's runtime is asked for these. AMD's code object says more.
  int registers, static_shared, local_bytes, max_block;
  float milliseconds;
  API(Event_t) start, stop;
} Launch;

static Stream stream;
// The emulator sees launches for itself, and leaves this false.
static int is_watching;
static int device, has_unread_error;
static __thread int drops_error;
static size_t allocated_bytes;
static long live_allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Launch* launches;
static int launch_count;

Error REAL(GetLastError)(void);
Error WRAPPED(GetLastError)(void) { return has_unread_error = 0, REAL(GetLastError)(); }

Error REAL(PeekAtLastError)(void);
Error WRAPPED(PeekAtLastError)(void) { return has_unread_error = 0, REAL(PeekAtLastError)(); }

// Only `<<<>>>` makes this call. Any other launch returns its error to the user's code.
Error POP(__real___)(dim3*, dim3*, size_t*, void*);
Error POP(__wrap___)(dim3* grid, dim3* block, size_t* shared, void* on) {
  drops_error = 1;
  return POP(__real___)(grid, block, shared, on);
}

Error REAL(Malloc)(void**, size_t);
Error WRAPPED(Malloc)(void** pointer, size_t size) {
  __sync_fetch_and_add(&allocated_bytes, size);
  __sync_fetch_and_add(&live_allocations, size != 0);
  return REAL(Malloc)(pointer, size);
}

Error REAL(Free)(void*);
Error WRAPPED(Free)(void* pointer) {
  __sync_fetch_and_sub(&live_allocations, pointer != 0);
  return REAL(Free)(pointer);
}

EXPORT Stream pytest_kernels_stream(void) {
  if (!stream) API(StreamCreate)(&stream);
  return stream;
}

EXPORT const char* pytest_kernels_error_name(int error) { return API(GetErrorName)((Error)error); }

EXPORT void pytest_kernels_clear_error(void) { WRAPPED(GetLastError)(); }

EXPORT void pytest_kernels_begin_call(void) {
  is_watching = 1;
  launch_count = 0;
  API(GetDevice)(&device);
  pytest_kernels_clear_error();
}

// Returns whether a launch failed, and the function never asked for its error.
EXPORT int pytest_kernels_end_call(void) {
  API(SetDevice)(device);
  return has_unread_error;
}

// A launch of the last call, or null. Ask once for each, when the device is idle.
EXPORT const Launch* pytest_kernels_launch(int index) {
  if (index >= launch_count) return 0;
  Launch* launch = &launches[index];
  if (launch->stop) {
    API(EventElapsedTime)(&launch->milliseconds, launch->start, launch->stop);
    API(EventDestroy)(launch->stop);
  }
  if (launch->start) API(EventDestroy)(launch->start);
  return launch;
}

// Prepares for unloading. Returns a bound on the device memory that was never freed.
EXPORT size_t pytest_kernels_release(void) {
  if (stream) API(StreamDestroy)(stream);
  free(launches);
  return live_allocations > 0 ? allocated_bytes : 0;
}

typedef Error (*Launcher)(const void*, dim3, dim3, void**, size_t, Stream);

static void describe(Launch* launch, const void* kernel, Stream on) {
#ifdef __HIP_PLATFORM_NVIDIA__
  struct cudaFuncAttributes attributes;
  (void)on;
  if (cudaFuncGetAttributes(&attributes, kernel) != cudaSuccess) return;
  launch->registers = attributes.numRegs;
  launch->static_shared = (int)attributes.sharedSizeBytes;
  launch->local_bytes = (int)attributes.localSizeBytes;
  launch->max_block = attributes.maxThreadsPerBlock;
#if CUDART_VERSION >= 12030
  cudaFuncGetName(&launch->name, kernel);
#endif
#else
  launch->name = hipKernelNameRefByPtr(kernel, on);
#endif
}

__attribute__((noinline)) static Error watch(Launcher real, const void* kernel, dim3 grid,
                                             dim3 block, void** arguments, size_t shared,
                                             Stream on) {
  Launch launch = {0, shared, grid, block, 0, 0, 0, 0, 0, -1, 0, 0};
  describe(&launch, kernel, on);
  // An event that is recorded in a graph has no time.
  enum API(StreamCaptureStatus) capture = API(StreamCaptureStatusNone);
  if (on) API(StreamIsCapturing)(on, &capture);
  if (!capture && !API(EventCreate)(&launch.start)) API(EventRecord)(launch.start, on);
  const Error error = real(kernel, grid, block, arguments, shared, on);
  // After a failure no other call is made, since before HIP 7 it would clear the last error.
  if (!error && launch.start && !API(EventCreate)(&launch.stop)) API(EventRecord)(launch.stop, on);
  launch.error = (int)error;
  pthread_mutex_lock(&lock);
  has_unread_error |= error && drops_error;
  drops_error = 0;
  if (!(launch_count & (launch_count - 1)))
    launches = (Launch*)realloc(launches, (2 * launch_count + 1) * sizeof(Launch));
  launches[launch_count++] = launch;
  pthread_mutex_unlock(&lock);
  return error;
}

#define WATCH(wrapped, real)                                                                \
  Error real(const void*, dim3, dim3, void**, size_t, Stream) __attribute__((weak));        \
  Error wrapped(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, \
                Stream on) {                                                                \
    if (is_watching) return watch(real, kernel, grid, block, arguments, shared, on);        \
    return real(kernel, grid, block, arguments, shared, on);                                \
  }

WATCH(WRAPPED(LaunchKernel), REAL(LaunchKernel))
WATCH(WRAPPED(LaunchCooperativeKernel), REAL(LaunchCooperativeKernel))
#ifdef __HIP_PLATFORM_NVIDIA__
// Recent releases of nvcc make `<<<>>>` call this.
WATCH(__wrap___cudaLaunchKernel, __real___cudaLaunchKernel)
#endif
