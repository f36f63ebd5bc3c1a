// A stand-in for libamdhip64.so, for the real hip-python to load. It has the C interface of the
// calls that we make, and hands each one's arguments, as words, to hip_model.py.
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// From the interpreter that loaded this library.
int PyGILState_Ensure(void);
void PyGILState_Release(int);
int PyRun_SimpleString(const char*);

typedef uint64_t word;
int (*hip_double_model)(const char* name, const word* arguments, int count);

static int forward(const char* name, const word* arguments, int count) {
  if (!hip_double_model) {
    int state = PyGILState_Ensure();
    int failed = PyRun_SimpleString(
        "import os, sys; sys.path.append(os.environ['HIP_DOUBLE_MODEL']); import hip_model");
    PyGILState_Release(state);
    if (failed) exit(70);
  }
  return hip_double_model(name, arguments, count);
}

#define FORWARD(...)                                                   \
  {                                                                    \
    const word arguments[] = {0, __VA_ARGS__};                         \
    return forward(__func__, arguments + 1, sizeof arguments / 8 - 1); \
  }

int hipGetDeviceCount(word count) FORWARD(count);
int hipGetDevicePropertiesR0600(word properties, int device) FORWARD(properties, device);
int hipSetDevice(int device) FORWARD(device);
int hipDeviceSynchronize(void) FORWARD();
int hipMalloc(word pointer, size_t size) FORWARD(pointer, size);
int hipFree(word pointer) FORWARD(pointer);
int hipHostRegister(word host, size_t size, unsigned flags) FORWARD(host, size, flags);
int hipMemcpyHtoDAsync(word to, word from, size_t size, word stream)
    FORWARD(to, from, size, stream);
int hipMemcpyDtoHAsync(word to, word from, size_t size, word stream)
    FORWARD(to, from, size, stream);
int hipModuleLoadData(word module, word image) FORWARD(module, image);
int hipModuleUnload(word module) FORWARD(module);
int hipModuleGetFunction(word function, word module, word name) FORWARD(function, module, name);
int hipModuleGetGlobal(word pointer, word size, word module, word name)
    FORWARD(pointer, size, module, name);
int hipModuleLaunchKernel(word function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                          unsigned by, unsigned bz, unsigned shared, word stream, word params,
                          word extra)
    FORWARD(function, gx, gy, gz, bx, by, bz, shared, stream, params, extra);
int hipExtModuleLaunchKernel(word function, unsigned tx, unsigned ty, unsigned tz, unsigned bx,
                             unsigned by, unsigned bz, size_t shared, word stream, word params,
                             word extra, word start, word stop, unsigned flags)
    FORWARD(function, tx, ty, tz, bx, by, bz, shared, stream, params, extra, start, stop, flags);
int hipModuleLaunchCooperativeKernel(word function, unsigned gx, unsigned gy, unsigned gz,
                                     unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                     word stream, word params)
    FORWARD(function, gx, gy, gz, bx, by, bz, shared, stream, params);
int hipMemsetAsync(word to, int value, size_t size, word stream) FORWARD(to, value, size, stream);
int hipRuntimeGetVersion(word version) FORWARD(version);
int hipEventCreate(word event) FORWARD(event);
int hipEventRecord(word event, word stream) FORWARD(event, stream);
int hipEventElapsedTime(word milliseconds, word start, word stop)
    FORWARD(milliseconds, start, stop);

// The calls that host code makes, besides those above.
word __hipRegisterFatBinary(const word* wrapper) { return wrapper[1]; }
int __hipUnregisterFatBinary(word image) FORWARD(image);
int __hipRegisterFunction(word image, word function, word stub, word name)
    FORWARD(image, function, name);
void __hipRegisterVar(void) {}

typedef struct {
  unsigned x, y, z;
} dim3;
static struct {
  dim3 grid, block;
  size_t shared;
  word stream;
} pushed;

int __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, word stream) {
  pushed.grid = grid, pushed.block = block, pushed.shared = shared, pushed.stream = stream;
  return 0;
}
int __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, word* stream) {
  *grid = pushed.grid, *block = pushed.block, *shared = pushed.shared, *stream = pushed.stream;
  return 0;
}
int hipLaunchKernel(word function, dim3 grid, dim3 block, word params, size_t shared, word stream)
    FORWARD(function, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, params);
int hipGetLastError(void) FORWARD();
int hipPeekAtLastError(void) FORWARD();
int hipGetDevice(word device) FORWARD(device);
int hipDeviceGetAttribute(word value, int attribute, int device) FORWARD(value, attribute, device);
int hipStreamCreate(word stream) FORWARD(stream);
int hipStreamDestroy(word stream) FORWARD(stream);
int hipStreamSynchronize(word stream) FORWARD(stream);
int hipStreamIsCapturing(word stream, word status) FORWARD(stream, status);
int hipEventDestroy(word event) FORWARD(event);
int hipMemcpyAsync(word to, word from, size_t size, int kind, word stream)
    FORWARD(to, from, size, kind, stream);

static int hip_double_name(word function, word name) FORWARD(function, name);
const char* hipKernelNameRefByPtr(word function, word stream) {
  const char* name = NULL;
  hip_double_name(function, (word)&name);
  return name;
}
const char* hipGetErrorName(int error) {
  return error == 1 ? "hipErrorInvalidValue" : "hipErrorOfTheDouble";
}
