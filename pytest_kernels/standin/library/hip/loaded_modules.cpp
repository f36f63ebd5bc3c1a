// Modules that a program loads, and launches of their kernels, as in hipamd/src/hip_module.cpp.
//
// The handle of a function is a key of `registered_kernels`, like the address of a host function.
#include <fstream>
#include <sstream>

#include "api.h"
#include "call_sites.h"
#include "hip/kernels.h"
#include "hip/registration.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

struct LoadedModule {
  std::shared_ptr<Module> module;
  // The address of each of these names is the handle of its function.
  std::set<std::string> functions;
};

std::map<const void*, std::unique_ptr<LoadedModule>>& loaded_modules() {
  static auto& all = *new std::map<const void*, std::unique_ptr<LoadedModule>>;
  return all;
}

LoadedModule& module_of(const void* handle) {
  require(handle, Error::kInvalidHandle);
  const auto entry = loaded_modules().find(handle);
  require(entry != loaded_modules().end(), Error::kNotFound);
  return *entry->second;
}

void* load(std::string_view image, const std::string& origin) {
  require(is_image(image), Error::kInvalidImage);
  auto loaded = std::make_unique<LoadedModule>();
  loaded->module = std::make_shared<Module>(image, origin);
  loaded->module->load();
  void* const handle = loaded.get();
  loaded_modules()[handle] = std::move(loaded);
  return handle;
}

void launch(const void* function, const LaunchShape& shape, void* stream,
            const Arguments& arguments, void* start = nullptr, void* stop = nullptr) {
  const auto symbol = registered_kernels().find(function);
  require(symbol != registered_kernels().end(), Error::kInvalidHandle);
  const auto [module, name] = symbol->second;
  Kernel* const kernel = module->kernel(name);
  require(kernel, Error::kInvalidDeviceFunction);
  const Error error = error_of(violation(*kernel, shape));
  require(error == Error::kSuccess, error);
  Stream& queue = stream_of(stream, Error::kInvalidValue);
  submit(std::make_unique<KernelLaunch>(module, *kernel, shape, block_of(*kernel, arguments)),
         queue, start, stop);
}

// The shape of a launch whose grid is counted in threads.
LaunchShape shape_of(const Dim3& threads, Dim3 block, u64 shared) {
  Dim3 grid;
  require(threads[0] && threads[1] && threads[2]);
  for (int axis = 0; axis < 3; ++axis) {
    require(block[axis], Error::kInvalidConfiguration);
    block[axis] = std::min(block[axis], threads[axis]);
    if (threads[axis] % block[axis])
      not_emulated("a launch whose global size is not a multiple of its block size");
    grid[axis] = threads[axis] / block[axis];
  }
  return {grid, block, shared};
}

}  // namespace

Error error_of(Violation violation) {
  switch (violation) {
    case Violation::kNone: return Error::kSuccess;
    case Violation::kGrid: return Error::kInvalidConfiguration;
    case Violation::kLaunchBounds: return Error::kLaunchFailure;
    case Violation::kResidency: return Error::kCooperativeLaunchTooLarge;
    default: return Error::kInvalidValue;
  }
}

std::string block_of(const Kernel& kernel, const Arguments& arguments) {
  if (!arguments.extra) return pack_arguments(kernel, arguments.pointers);
  constexpr std::uintptr_t kPointer = 1, kSize = 2;
  const std::uintptr_t end = is_cuda() ? 0 : 3;
  const auto word = [&](int n) { return reinterpret_cast<std::uintptr_t>(arguments.extra[n]); };
  require(!arguments.pointers && word(0) == kPointer && word(2) == kSize && word(4) == end);
  if (kernel.parameters.empty()) return "";
  // HIP ignores the stated size, and copies what the kernel takes.
  require(word(1));
  const auto& [offset, size] = kernel.parameters.back();
  return {static_cast<const char*>(arguments.extra[1]), offset + size};
}

EXPORT Error hipModuleLoad(void** module, const char* path) {
  return call([&] {
    require(module && path && *path);
    const std::ifstream file(path, std::ios::binary);
    require(file.is_open(), Error::kFileNotFound);
    std::ostringstream image;
    image << file.rdbuf();
    *module = load(image.str(), path);
  });
}

EXPORT Error hipModuleLoadData(void** module, const void* image) {
  return call([&] {
    require(module && image);
    *module = load(image_at(image), "the image given to hipModuleLoadData");
  });
}

// HIP ignores the options.
EXPORT Error hipModuleLoadDataEx(void** module, const void* image, unsigned, void*, void**) {
  return hipModuleLoadData(module, image);
}

EXPORT Error hipModuleUnload(void* handle) {
  return call([&] {
    const std::shared_ptr<Module> module = module_of(handle).module;
    unregister(*module);
    loaded_modules().erase(handle);
    for (Allocation* const variable : module->allocations()) {
      synchronize(unfinished(variable->device));
      release(*variable, call_site());
    }
  });
}

EXPORT Error hipModuleGetFunction(const void** function, void* handle, const char* name) {
  return call([&] {
    require(function && name && *name);
    LoadedModule& loaded = module_of(handle);
    require(loaded.module->kernel(name), Error::kNotFound);
    *function = &*loaded.functions.insert(name).first;
    registered_kernels().try_emplace(*function, Symbol{loaded.module, name});
  });
}

EXPORT Error hipModuleGetGlobal(void** address, std::size_t* size, void* handle, const char* name) {
  return call([&] {
    require((address || size) && name && *name);
    const Allocation* const variable = module_of(handle).module->variable(name, current_device());
    require(variable, Error::kNotFound);
    if (address) give(address, variable->address);
    if (size) give(size, variable->size);
  });
}

EXPORT Error hipGetFuncBySymbol(const void** function, const void* host_function) {
  return call([&] {
    require(function && registered_kernels().count(host_function), Error::kInvalidDeviceFunction);
    *function = host_function;
  });
}

EXPORT Error hipModuleLaunchKernel(const void* function, u32 grid_x, u32 grid_y, u32 grid_z,
                                   u32 block_x, u32 block_y, u32 block_z, u32 shared, void* stream,
                                   void** pointers, void** extra) {
  return call([&] {
    constexpr u32 kMostX = 0x7fffffff, kMostYZ = 65536;
    require(linked_version() < 6 || (grid_x <= kMostX && std::max(grid_y, grid_z) <= kMostYZ));
    launch(function, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared}, stream,
           {pointers, extra});
  });
}

EXPORT Error hipModuleLaunchCooperativeKernel(const void* function, u32 grid_x, u32 grid_y,
                                              u32 grid_z, u32 block_x, u32 block_y, u32 block_z,
                                              u32 shared, void* stream, void** pointers) {
  return call([&] {
    launch(function, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, true}, stream,
           {pointers, nullptr});
  });
}

EXPORT Error hipExtModuleLaunchKernel(const void* function, u32 threads_x, u32 threads_y,
                                      u32 threads_z, u32 block_x, u32 block_y, u32 block_z,
                                      std::size_t shared, void* stream, void** pointers,
                                      void** extra, void* start, void* stop, u32 flags) {
  return call([&] {
    check_launch_flags(flags);
    const Dim3 threads{threads_x, threads_y, threads_z};
    launch(function, shape_of(threads, {block_x, block_y, block_z}, shared), stream,
           {pointers, extra}, start, stop);
  });
}

EXPORT Error hipHccModuleLaunchKernel(const void* function, u32 threads_x, u32 threads_y,
                                      u32 threads_z, u32 block_x, u32 block_y, u32 block_z,
                                      std::size_t shared, void* stream, void** pointers,
                                      void** extra, void* start, void* stop) {
  return hipExtModuleLaunchKernel(function, threads_x, threads_y, threads_z, block_x, block_y,
                                  block_z, shared, stream, pointers, extra, start, stop, 0);
}

// Older headers declare these two with C++ linkage.
#define ALIAS(name, mangled) asm(".globl " mangled "\n.set " mangled ", " #name)
ALIAS(hipHccModuleLaunchKernel,
      "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_"
      "tS6_");
ALIAS(hipExtModuleLaunchKernel,
      "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_"
      "tS6_j");

}  // namespace pk::standin::hip
