// Launches of the kernels that a program has registered.
#include "hip/api.h"
#include "launches.h"

namespace pk::standin::hip {
namespace {

struct Configuration {
  dim3 grid, block;
  std::size_t shared;
  void* stream;
};

// An argument of a launch may itself launch, so configurations nest.
std::vector<Configuration>& configurations() {
  thread_local std::vector<Configuration> stack;
  return stack;
}
// Whether the next launch is that of a `<<<>>>`, whose result the compiler discards.
thread_local bool is_configured = false;

Error error_of(Violation violation) {
  switch (violation) {
    case Violation::kNone: return Error::kSuccess;
    case Violation::kLaunchBounds: return Error::kLaunchFailure;
    case Violation::kLds: return Error::kInvalidValue;
    case Violation::kResidency: return Error::kCooperativeLaunchTooLarge;
    default: return Error::kInvalidConfiguration;
  }
}

void launch(const void* function, const LaunchShape& shape, void** arguments, void* stream) {
  const bool is_result_discarded = std::exchange(is_configured, false);
  Kernel* kernel = nullptr;
  try {
    const auto symbol = registered_kernels().find(function);
    require(symbol != registered_kernels().end(), Error::kInvalidDeviceFunction);
    const auto& [module, name] = symbol->second;
    require(kernel = module->kernel(name), Error::kInvalidDeviceFunction);
    const Error error = error_of(violation(*kernel, shape));
    require(error == Error::kSuccess, error);
    Stream& queue = stream_of(stream);
    // An earlier launch that failed is reported first, as it may cause a finding in this one.
    if (linked_version() < 7) note_error_lost();
    enqueue(queue, std::make_unique<KernelLaunch>(module, *kernel, shape,
                                                  pack_arguments(*kernel, arguments)));
  } catch (Error error) {
    if (is_result_discarded) note_failed_launch(kernel, shape, error);
    throw;
  }
}

}  // namespace

EXPORT Error __hipPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared, void* stream) {
  configurations().push_back({grid, block, shared, stream});
  return Error::kSuccess;
}

EXPORT Error __hipPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared,
                                       void** stream) {
  const Configuration last = configurations().back();
  configurations().pop_back();
  *grid = last.grid, *block = last.block, *shared = last.shared, *stream = last.stream;
  is_configured = true;
  return Error::kSuccess;
}

EXPORT Error hipLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared, void* stream) {
  return call([&] { launch(function, {grid, block, shared}, arguments, stream); });
}

EXPORT Error hipLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                        void** arguments, unsigned shared, void* stream) {
  return call([&] { launch(function, {grid, block, shared, true}, arguments, stream); });
}

}  // namespace pk::standin::hip
