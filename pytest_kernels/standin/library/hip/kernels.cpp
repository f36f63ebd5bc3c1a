// Launches of the kernels that a program has registered, their attributes and their occupancy, as
// in hip_platform.cpp and hip_module.cpp of hipamd/src.
#include "hip/kernels.h"

#include "capture.h"
#include "cuda/kernels.h"
#include "devices.h"
#include "events.h"
#include "hip/calls.h"
#include "hip/layouts.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

using std::size_t;

struct Configuration {
  dim3 grid, block;
  size_t shared;
  void* stream;
  std::string arguments;  // those of hipSetupArgument
};

// An argument of a launch may itself launch, so configurations nest.
std::vector<Configuration>& configurations() {
  return of_this_thread<std::vector<Configuration>>();
}

Configuration pop_configuration() {
  require(!configurations().empty(), Error::kMissingConfiguration);
  Configuration last = std::move(configurations().back());
  configurations().pop_back();
  return last;
}

// Whether the next launch is that of a `<<<>>>`, whose result the compiler discards.
thread_local bool is_configured = false;

// The errors are those of HIP 5.2, 6.3 and 7.
Error launch_error(Violation violation, bool is_cooperative) {
  const auto invalid = [](bool is_value) {
    return is_value ? Error::kInvalidValue : Error::kInvalidConfiguration;
  };
  switch (violation) {
    case Violation::kNone: return Error::kSuccess;
    case Violation::kEmptyGrid:
    case Violation::kEmptyBlock: return invalid(linked_version() == 5);
    case Violation::kBlock: return invalid(linked_version() == 6 && !is_cooperative);
    case Violation::kLaunchBounds: return Error::kLaunchFailure;
    case Violation::kLds: return Error::kInvalidValue;
    case Violation::kResidency: return Error::kCooperativeLaunchTooLarge;
    default: return Error::kInvalidConfiguration;
  }
}

// `pack` gives the kernel's argument block.
template <class Pack>
void launch(const void* function, const LaunchShape& shape, void* handle, Pack pack,
            void* start = nullptr, void* stop = nullptr) {
  const bool is_result_discarded = std::exchange(is_configured, false);
  Kernel* kernel = nullptr;
  std::string reason;
  try {
    kernel = &kernel_of(function);
    const Error error = is_cuda() ? cuda::launch_error(*kernel, shape, reason)
                                  : launch_error(violation(*kernel, shape), shape.cooperative);
    require(error == Error::kSuccess, error);
    reason = "its stream does not exist, or was destroyed";
    Stream& stream = stream_of(handle, Error::kInvalidValue);
    reason = "its stream is not on the current device";
    require(linked_version() < 7 || stream.device == current_device(), Error::kInvalidHandle);
    reason = "";
    auto work = std::make_unique<KernelLaunch>(registered_kernels()[function].module, *kernel,
                                               shape, pack(*kernel));
    submit(std::move(work), stream, start, stop);
  } catch (Error error) {
    if (is_result_discarded) note_failed_launch(kernel, shape, error, reason);
    if (rules().isolates_captures) invalidate_capture(find_stream(handle));
    throw;
  }
}

Error launch_with(void** arguments, const void* function, const LaunchShape& shape, void* stream,
                  void* start = nullptr, void* stop = nullptr) {
  const auto pack = [&](const Kernel& kernel) { return pack_arguments(kernel, arguments); };
  return call([&] { launch(function, shape, stream, pack, start, stop); });
}

hipFuncAttributes attributes_of(const Kernel& kernel) {
  const KernelResources used = resources_of(kernel);
  hipFuncAttributes all{};
  all.sharedSizeBytes = kernel.lds_bytes;
  all.maxDynamicSharedSizeBytes = settings().hardware.lds_bytes - kernel.lds_bytes;
  all.maxThreadsPerBlock = kernel.max_block;
  all.numRegs = used.registers, all.localSizeBytes = used.private_bytes;
  all.binaryVersion = 10 * property("major").as<int>() + property("minor").as<int>();
  all.ptxVersion = 30;
  return all;
}

// HIP takes the largest block that the registers allow, and ignores the kernel's launch bounds. A
// block beyond those could not be launched, so here they are a limit too.
void choose_block(int* grid, int* block, const Kernel& kernel, size_t shared, int limit) {
  require(grid && block);
  const int most = std::min<int>(kernel.max_block, limit > 0 ? limit : kMostBlockThreads);
  *block = most;
  while (*block > kernel.wave_size && !resident_blocks(kernel, *block, 0))
    *block = (*block - 1) / kernel.wave_size * kernel.wave_size;
  *grid = resident_blocks(kernel, *block, shared) * settings().hardware.compute_units;
}

}  // namespace

Kernel& kernel_of(const void* function) {
  const auto symbol = registered_kernels().find(function);
  require(symbol != registered_kernels().end(),
          function && is_cuda() ? Error::kInvalidHandle : Error::kInvalidDeviceFunction);
  Kernel* const kernel = symbol->second.module->kernel(symbol->second.name);
  require(kernel, Error::kInvalidDeviceFunction);
  return *kernel;
}

void submit(std::unique_ptr<KernelLaunch> work, Stream& stream, void* start, void* stop) {
  // An earlier launch that failed is reported first, as it may cause a finding in this one.
  if (linked_version() < 7) note_error_lost();
  if (stop) event_of(stop);
  if (start) record_event(start, stream);
  enqueue(stream, std::move(work));
  if (stop) record_event(stop, stream);
}

void check_launch_flags(unsigned flags) {
  if (flags & 1) not_emulated("a launch with hipExtAnyOrderLaunch");
}

EXPORT Error __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void* stream) {
  configurations().push_back({grid, block, shared, stream, {}});
  return Error::kSuccess;
}

EXPORT Error __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void** stream) {
  // A kernel that is called without `<<<>>>` fails here in CUDA, and for its empty grid in HIP.
  if (configurations().empty() && is_cuda())
    return call([] {
      note_failed_launch(nullptr, {}, Error::kMissingConfiguration,
                         "it was called without `<<<>>>`");
      throw Error::kMissingConfiguration;
    });
  const Configuration last = configurations().empty() ? Configuration{} : pop_configuration();
  *grid = last.grid, *block = last.block, *shared = last.shared, *stream = last.stream;
  is_configured = true;
  return Error::kSuccess;
}

EXPORT Error hipConfigureCall(dim3 grid, dim3 block, size_t shared, void* stream) {
  return call([&] { __hipPushCallConfiguration(grid, block, shared, stream); });
}

EXPORT Error hipSetupArgument(const char* argument, size_t size, size_t offset) {
  return call([&] {
    require(!configurations().empty(), Error::kMissingConfiguration), require(argument);
    std::string& block = configurations().back().arguments;
    block.resize(std::max(block.size(), offset + size));
    block.replace(offset, size, argument, size);
  });
}

EXPORT Error hipLaunchByPtr(const void* function) {
  return call([&] {
    const Configuration last = pop_configuration();
    launch(function, {last.grid, last.block, last.shared}, last.stream, [&](const Kernel& kernel) {
      const auto& all = kernel.parameters;
      const size_t size = all.empty() ? 0 : all.back().offset + all.back().size;
      require(last.arguments.size() >= size);
      return last.arguments.substr(0, size);
    });
  });
}

EXPORT Error hipLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared, void* stream) {
  return launch_with(arguments, function, {grid, block, shared}, stream);
}

EXPORT Error hipLaunchKernel_spt(const void* function, dim3 grid, dim3 block, void** arguments,
                                 size_t shared, void* stream) {
  return launch_with(arguments, function, {grid, block, shared}, per_thread(stream));
}

EXPORT Error hipLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                        void** arguments, unsigned shared, void* stream) {
  return launch_with(arguments, function, {grid, block, shared, true}, stream);
}

EXPORT Error hipLaunchCooperativeKernel_spt(const void* function, dim3 grid, dim3 block,
                                            void** arguments, unsigned shared, void* stream) {
  return launch_with(arguments, function, {grid, block, shared, true}, per_thread(stream));
}

EXPORT Error hipExtLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                size_t shared, void* stream, void* start, void* stop, int flags) {
  Lock lock;
  check_launch_flags(flags);
  return launch_with(arguments, function, {grid, block, shared}, stream, start, stop);
}

EXPORT Error hipFuncGetAttributes(hipFuncAttributes* attributes, const void* function) {
  return call([&] { require(attributes), *attributes = attributes_of(kernel_of(function)); });
}

EXPORT Error hipFuncGetAttribute(int* value, unsigned attribute, const void* function) {
  return call([&] {
    require(function, Error::kInvalidHandle);
    const hipFuncAttributes all = attributes_of(kernel_of(function));
    // This is the order of `hipFunction_attribute`.
    const int values[] = {all.maxThreadsPerBlock,
                          int(all.sharedSizeBytes),
                          int(all.constSizeBytes),
                          int(all.localSizeBytes),
                          all.numRegs,
                          all.ptxVersion,
                          all.binaryVersion,
                          all.cacheModeCA,
                          all.maxDynamicSharedSizeBytes,
                          all.preferredShmemCarveout};
    require(attribute < std::size(values));
    give(value, values[attribute]);
  });
}

// A kernel may use all the LDS without asking, and AMD's GPUs have neither of the other settings.
EXPORT Error hipFuncSetAttribute(const void*, int, int) {
  return call([] {});
}
EXPORT Error hipFuncSetCacheConfig(const void*, int) {
  return call([] {});
}
EXPORT Error hipFuncSetSharedMemConfig(const void*, int) {
  return call([] {});
}

EXPORT const char* hipKernelNameRef(const void* function) {
  Lock lock;
  const auto symbol = registered_kernels().find(function);
  return symbol == registered_kernels().end() ? nullptr : symbol->second.name.c_str();
}

EXPORT const char* hipKernelNameRefByPtr(const void* function, void*) {
  return hipKernelNameRef(function);
}

EXPORT Error hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared,
                                                                   unsigned flags) {
  return call([&] {
    require(blocks && flags <= 1);
    const Kernel& kernel = kernel_of(function);
    require(threads > 0);
    *blocks = resident_blocks(kernel, threads, shared);
  });
}

EXPORT Error hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, size_t shared) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared,
                                                               0);
}

EXPORT Error hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                         const void* function,
                                                                         int threads, size_t shared,
                                                                         unsigned flags) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared,
                                                               flags);
}

EXPORT Error hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                                int threads, size_t shared) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared);
}

EXPORT Error hipModuleOccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block,
                                                              const void* function, size_t shared,
                                                              int limit, unsigned flags) {
  return call(
      [&] { require(flags <= 1), choose_block(grid, block, kernel_of(function), shared, limit); });
}

EXPORT Error hipModuleOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* function,
                                                     size_t shared, int limit) {
  return hipModuleOccupancyMaxPotentialBlockSizeWithFlags(grid, block, function, shared, limit, 0);
}

EXPORT Error hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* function,
                                               size_t shared, int limit) {
  return hipModuleOccupancyMaxPotentialBlockSize(grid, block, function, shared, limit);
}

}  // namespace pk::standin::hip
