// C code that is linked into every library of host functions. The process that calls them reaches
// the library's own runtime through it, and on a GPU also watches its launches.
#ifdef __HIP_PLATFORM_NVIDIA__
#include <cuda_runtime_api.h>
#define API(name) cuda##name
#define WRAPPED(name) __wrap_cuda##name
#define REAL(name) __real_cuda##name
#else
#include <hip/hip_runtime_api.h>
#define API(name) hip##name
#define WRAPPED(name) __wrap_hip##name
#define REAL(name) __real_hip##name
#endif

#define EXPORT __attribute__((visibility("default")))

typedef API(Error_t) Error;
typedef API(Stream_t) Stream;

// This must match `_Launch` in backends/gpu/host_calls.py.
typedef struct {
  const char* name;
  Stream stream;
  size_t shared;
  dim3 grid, block;
  int error;
  // Only NVIDIA's runtime is asked for these. AMD's code object says more.
  int registers, static_shared, local_bytes, max_block;
} Launch;

// Is called before a launch with an `error` of -1, and again after it. Null on the emulator.
EXPORT void (*pytest_kernels_on_launch)(const Launch*);

EXPORT Stream pytest_kernels_stream(void) {
  static Stream stream;
  if (!stream) API(StreamCreate)(&stream);
  return stream;
}

EXPORT const char* pytest_kernels_error_name(int error) { return API(GetErrorName)((Error)error); }

// The error of the last launch that failed, until the user's code asks for the last error.
static int unread;

EXPORT int pytest_kernels_take_unread_error(void) {
  int error = unread;
  unread = 0;
  return error;
}

Error REAL(GetLastError)(void);
Error WRAPPED(GetLastError)(void) {
  unread = 0;
  return REAL(GetLastError)();
}

Error REAL(PeekAtLastError)(void);
Error WRAPPED(PeekAtLastError)(void) {
  unread = 0;
  return REAL(PeekAtLastError)();
}

static Launch begin(const void* kernel, dim3 grid, dim3 block, size_t shared, Stream stream) {
  Launch launch = {0, stream, shared, grid, block, -1, 0, 0, 0, 0};
#ifdef __HIP_PLATFORM_NVIDIA__
  struct cudaFuncAttributes attributes;
  if (cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess) {
    launch.registers = attributes.numRegs;
    launch.static_shared = (int)attributes.sharedSizeBytes;
    launch.local_bytes = (int)attributes.localSizeBytes;
    launch.max_block = attributes.maxThreadsPerBlock;
#if CUDART_VERSION >= 12030
    cudaFuncGetName(&launch.name, kernel);
#endif
  }
#else
  launch.name = hipKernelNameRefByPtr(kernel, stream);
#endif
  pytest_kernels_on_launch(&launch);
  return launch;
}

static Error end(Launch* launch, Error error) {
  launch->error = (int)error;
  pytest_kernels_on_launch(launch);
  if (error) unread = (int)error;
  return error;
}

#define WATCH(wrapped, real)                                                                    \
  Error real(const void*, dim3, dim3, void**, size_t, Stream) __attribute__((weak));            \
  Error wrapped(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,     \
                Stream stream) {                                                                \
    if (!pytest_kernels_on_launch) return real(kernel, grid, block, arguments, shared, stream); \
    Launch launch = begin(kernel, grid, block, shared, stream);                                 \
    return end(&launch, real(kernel, grid, block, arguments, shared, stream));                  \
  }

WATCH(WRAPPED(LaunchKernel), REAL(LaunchKernel))
WATCH(WRAPPED(LaunchCooperativeKernel), REAL(LaunchCooperativeKernel))
#ifdef __HIP_PLATFORM_NVIDIA__
// Recent releases of nvcc make `<<<>>>` call this.
WATCH(__wrap___cudaLaunchKernel, __real___cudaLaunchKernel)
#endif
