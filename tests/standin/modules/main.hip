// Loads device code in the way that argv[1] names. A failed expectation prints its line.
#include <dlfcn.h>
#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>

#include <cstdio>
#include <cstring>
#include <string>

#define EXPECT(condition) \
  if (!(condition)) std::printf("failed at line %d\n", __LINE__), std::exit(1)
#define OK(call) EXPECT((call) == 0)

extern "C" void from_library(int* y);
// HIP 5.2 does not declare these.
extern "C" [[gnu::weak]] hipError_t hipGetFuncBySymbol(hipFunction_t*, const void*);
extern "C" [[gnu::weak]] hipError_t hipModuleLaunchCooperativeKernel(  //
    hipFunction_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
    hipStream_t, void**);

const char* const kSource = R"(#include "sub/scale.h"
namespace std { struct vector {}; }
__device__ int bias = 100;
template <class T> __global__ __launch_bounds__(128) void fill(char step, T* y) {
  __shared__ T tile[128];
  tile[threadIdx.x] = step * SCALE * threadIdx.x + bias;
  __syncthreads();
  y[blockIdx.x * blockDim.x + threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
__attribute__((managed)) int shared_count = 5;
extern "C" __global__ void count() { ++shared_count; }
)";

int* y;
__global__ void own(int* y) { *y = 7; }

int at(int index) {
  int value;
  OK(hipMemcpy(&value, y + index, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

struct Compiled {
  hiprtcResult result;
  std::string log, code, name;
};

Compiled compile(const char* option) {
  const char *header = "#define SCALE FACTOR\n", *header_name = "sub/scale.h", *name = "";
  hiprtcProgram program;
  OK(hiprtcCreateProgram(&program, kSource, "fill.cu", 1, &header, &header_name));
  OK(hiprtcAddNameExpression(program, "&fill<int>"));
  EXPECT(hiprtcGetLoweredName(program, "fill<int>", &name));
  Compiled made{hiprtcCompileProgram(program, 1, &option)};
  size_t size;
  OK(hiprtcGetProgramLogSize(program, &size));
  made.log.resize(size);
  OK(hiprtcGetProgramLog(program, &made.log[0]));
  OK(hiprtcGetCodeSize(program, &size));
  made.code.resize(size);
  OK(hiprtcGetCode(program, &made.code[0]));
  if (!made.result) OK(hiprtcGetLoweredName(program, "fill<int>", &name));
  made.name = name;
  OK(hiprtcDestroyProgram(&program));
  return made;
}

hipModule_t module;
char step = 1;
void* parameters[] = {&step, &y};

hipFunction_t load() {
  Compiled made = compile("-DFACTOR=2");
  OK(made.result);
  OK(hipModuleLoadData(&module, made.code.data()));
  std::memset(&made.code[0], 0, made.code.size());
  hipFunction_t fill;
  OK(hipModuleGetFunction(&fill, module, made.name.c_str()));
  return fill;
}

void launches() {
  const hipFunction_t fill = load();
  OK(hipModuleLaunchKernel(fill, 1, 1, 1, 4, 1, 1, 0, nullptr, parameters, nullptr));
  EXPECT(at(0) == 106);

  struct {
    char step;
    int* y;
  } block{3, y};
  size_t size = sizeof block;
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &block, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  OK(hipModuleLaunchKernel(fill, 1, 1, 1, 4, 1, 1, 0, nullptr, nullptr, extra));
  EXPECT(at(0) == 118);

  hipDeviceptr_t bias;
  OK(hipModuleGetGlobal(&bias, &size, module, "bias"));
  EXPECT(size == 4);
  OK(hipMemset(bias, 0, 4));
  // These two count the grid in threads, and shrink a block that is larger.
  hipEvent_t start, stop;
  hipStream_t stream;
  OK(hipEventCreate(&start) || hipEventCreate(&stop));
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking) || hipDeviceSynchronize());
  OK(hipExtModuleLaunchKernel(fill, 8, 1, 1, 4, 1, 1, 0, stream, parameters, nullptr, start, stop));
  OK(hipEventSynchronize(stop));
  EXPECT(at(4) == 6);
  OK(hipHccModuleLaunchKernel(fill, 2, 1, 1, 64, 1, 1, 0, nullptr, parameters, nullptr));
  EXPECT(at(0) == 2);
  OK(hipModuleLaunchCooperativeKernel(fill, 1, 1, 1, 8, 1, 1, 0, nullptr, parameters));
  EXPECT(at(0) == 14);

  hipFunction_t function;
  OK(hipGetFuncBySymbol(&function, (const void*)own));
  OK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters + 1, nullptr));
  EXPECT(at(0) == 7);
}

void attributes() {
  const hipFunction_t fill = load();
  int value, blocks;
  OK(hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, fill));
  EXPECT(value == 128);
  OK(hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, fill));
  EXPECT(value == 512);
  OK(hipFuncGetAttribute(&value, HIP_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, fill));
  EXPECT(value == 65536 - 512);
  OK(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, fill, 64, 20000));
  EXPECT(blocks == 3);
  OK(hipModuleOccupancyMaxPotentialBlockSize(&blocks, &value, fill, 0, 64));
  EXPECT(value == 64 && blocks > 0);
}

void errors() {
  const hipFunction_t fill = load();
  const auto launch = [&](unsigned grid, unsigned block, void** parameters, void** extra) {
    return hipModuleLaunchKernel(fill, grid, 1, 1, block, 1, 1, 0, nullptr, parameters, extra);
  };
  EXPECT(launch(0, 1, parameters, nullptr) == hipErrorInvalidValue);
  EXPECT(launch(1, 256, parameters, nullptr) == hipErrorLaunchFailure);
  EXPECT(launch(1, 1, nullptr, nullptr) == hipErrorInvalidValue);
  EXPECT(launch(1, 1, parameters, parameters) == hipErrorInvalidValue);
  hipFunction_t function;
  hipModule_t other;
  hipDeviceptr_t variable;
  EXPECT(hipModuleGetFunction(&function, module, "absent") == hipErrorNotFound);
  EXPECT(hipModuleGetGlobal(&variable, nullptr, module, "absent") == hipErrorNotFound);
  EXPECT(hipModuleLoad(&other, "absent.co") == hipErrorFileNotFound);
  EXPECT(hipModuleLoadData(&other, kSource) == hipErrorInvalidImage);
  OK(hipModuleUnload(module));
  EXPECT(hipModuleUnload(module) == hipErrorNotFound);
  EXPECT(launch(1, 1, parameters, nullptr) == hipErrorInvalidResourceHandle);

  const Compiled failed = compile("-DFACTOR=unknown");
  std::printf("%s\n%s", hiprtcGetErrorString(failed.result), failed.log.c_str());
}

void from_file() {
  const std::string code = compile("-DFACTOR=2").code;
  std::FILE* const file = std::fopen("fill.co", "wb");
  std::fwrite(code.data(), 1, code.size(), file);
  std::fclose(file);
  // Each load has its own variables.
  for (int n = 0; n < 2; ++n) {
    hipDeviceptr_t bias;
    OK(hipModuleLoad(&module, "fill.co") || hipModuleGetGlobal(&bias, nullptr, module, "bias"));
    OK(hipMemcpy(y, bias, 4, hipMemcpyDeviceToDevice) || hipMemset(bias, 0, 4));
    EXPECT(at(0) == 100);
  }
  int* managed;
  hipFunction_t count;
  OK(hipModuleGetFunction(&count, module, "count"));
  OK(hipModuleLaunchKernel(count, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  OK(hipModuleGetGlobal((void**)&managed, nullptr, module, "shared_count"));
  OK(hipDeviceSynchronize());
  EXPECT(*managed == 6);
}

void compressed() {
  std::string image(1 << 16, 0);
  EXPECT(std::fread(&image[0], 1, image.size(), std::fopen("version1.ccob", "rb")) < image.size());
  hipDeviceptr_t counter;
  OK(hipModuleLoadDataEx(&module, image.data(), 0, nullptr, nullptr));
  OK(hipModuleGetGlobal(&counter, nullptr, module, "counter"));
  OK(hipMemcpy(y, counter, 4, hipMemcpyDeviceToDevice));
  EXPECT(at(0) == 40);
}

void after_unload() {
  hipDeviceptr_t bias;
  load();
  OK(hipModuleGetGlobal(&bias, nullptr, module, "bias") || hipModuleUnload(module));
  OK(hipMemset(bias, 0, 4));
}

void libraries() {
  from_library(y);
  EXPECT(at(0) == 41);
  for (int n = 0; n < 2; ++n) {
    void* const library = dlopen("./libplugin.so", RTLD_NOW);
    EXPECT(library);
    const auto function = (decltype(&from_library))dlsym(library, "from_library");
    function(y), function(y);
    EXPECT(at(0) == 42);
    OK(dlclose(library));
  }
  from_library(y);
  EXPECT(at(0) == 42);
}

int main(int, char** argv) {
  const std::string name = argv[1];
  OK(hipMalloc(&y, 8 * sizeof(int)));
  if (name == "launches") launches();
  if (name == "attributes") attributes();
  if (name == "errors") errors();
  if (name == "from_file") from_file();
  if (name == "after_unload") after_unload();
  if (name == "compressed") compressed();
  if (name == "libraries") libraries();
  if (name == "past_the_end")
    OK(hipModuleLaunchKernel(load(), 1, 1, 1, 9, 1, 1, 0, nullptr, parameters, nullptr));
  if (name == "partial_block")
    OK(hipExtModuleLaunchKernel(load(), 6, 1, 1, 4, 1, 1, 0, nullptr, parameters, nullptr));
  OK(hipDeviceSynchronize());
  std::printf("%s ended\n", argv[1]);
}
