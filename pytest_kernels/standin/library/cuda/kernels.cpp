// Launches, the attributes of kernels, and their occupancy.
#include "cuda/kernels.h"

#include "cuda/api.h"
#include "devices.h"
#include "hip/kernels.h"
#include "supervisor.h"

namespace pk::standin::cuda {
namespace {

using hip::kernel_of;

constexpr int kLastCachePreference = 3;

KernelSettings& settings_for(const Kernel& kernel) {
  return settings_of(current_device()).kernels[kernel.id];
}

// A block has 48 KiB in all, unless its kernel opts in to more.
u64 most_dynamic_shared(const Kernel& kernel) {
  const u64 usual = property("shared_bytes").as();
  return settings_for(kernel).dynamic_shared_bytes.value_or(usual -
                                                            std::min(usual, kernel.lds_bytes));
}

// The largest block that the kernel's launch bounds and registers allow.
int most_threads(const Kernel& kernel) {
  int threads = kernel.max_block;
  while (threads > kernel.wave_size && !resident_blocks(kernel, threads, 0))
    threads = (threads - 1) / kernel.wave_size * kernel.wave_size;
  return threads;
}

// Returns whether the attribute makes the launch cooperative.
bool read_attribute(const cudaLaunchAttribute& attribute) {
  const auto& [x, y, z] = read_as<std::array<u32, 3>>(attribute.val);
  switch (attribute.id) {
    case cudaLaunchAttributeCooperative: return x;
    case cudaLaunchAttributeClusterDimension:
      if (x * y * z != 1) not_emulated("a launch in clusters of blocks");
      return false;
    case cudaLaunchAttributeProgrammaticStreamSerialization:
      // Earlier GPUs run such a launch in order.
      if (x && property("major").as<int>() >= 9)
        not_emulated("a launch that may overlap the one before it");
      return false;
    case cudaLaunchAttributeProgrammaticEvent:
    case cudaLaunchAttributeLaunchCompletionEvent:
    case cudaLaunchAttributeDeviceUpdatableKernelNode:
      not_emulated("the launch attribute " + std::to_string(attribute.id));
  }
  // The rest are hints.
  require(attribute.id >= 0 && attribute.id <= cudaLaunchAttributeNvlinkUtilCentricScheduling);
  return false;
}

Error launch(const cudaLaunchConfig_t* config, const void* function, void** arguments,
             void* null_stream) {
  bool is_cooperative = false;
  return after(
      [&] {
        require(config && (config->attrs || !config->numAttrs));
        for (unsigned n = 0; n < config->numAttrs; ++n)
          is_cooperative |= read_attribute(config->attrs[n]);
      },
      [&] {
        const auto& [blocks, threads, shared, given, attributes, count] = *config;
        const dim3 grid{blocks[0], blocks[1], blocks[2]}, block{threads[0], threads[1], threads[2]};
        void* const stream = given ? given : null_stream;
        return is_cooperative
                   ? hip::hipLaunchCooperativeKernel(function, grid, block, arguments, shared,
                                                     stream)
                   : hip::hipLaunchKernel(function, grid, block, arguments, shared, stream);
      });
}

}  // namespace

Error launch_error(const Kernel& kernel, const LaunchShape& shape, std::string& reason) {
  using std::to_string;
  switch (violation(kernel, shape)) {
    case Violation::kNone:
    case Violation::kResidency: break;
    case Violation::kLaunchBounds:
    case Violation::kLds: return Error::kInvalidValue;
    default: return version() < 13 ? Error::kInvalidConfiguration : Error::kInvalidValue;
  }
  if (shape.shared > most_dynamic_shared(kernel)) {
    reason = "it asks for " + to_string(shape.shared) +
             " bytes of dynamic shared memory, and may have " +
             to_string(most_dynamic_shared(kernel)) +
             "; raise that with cudaFuncAttributeMaxDynamicSharedMemorySize";
    return Error::kInvalidValue;
  }
  const u64 threads = volume(shape.block);
  if (!resident_blocks(kernel, threads, 0)) {
    reason = "its registers allow a block of " + to_string(most_threads(kernel)) +
             " threads, not " + to_string(threads);
    return Error::kLaunchOutOfResources;
  }
  const bool is_resident =
      !shape.cooperative ||
      volume(shape.grid) <=
          u64(resident_blocks(kernel, threads, shape.shared)) * settings().hardware.compute_units;
  return is_resident ? Error::kSuccess : Error::kCooperativeLaunchTooLarge;
}

// A kernel's handle is the address of its host function.
EXPORT Error __cudaGetKernel(const void** handle, const void* function) {
  *handle = function;
  return Error::kSuccess;
}

EXPORT Error cudaGetKernel(const void** handle, const void* function) {
  return call([&] { kernel_of(function), give(handle, function); });
}

EXPORT Error cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                 void** arguments) {
  return launch(config, function, arguments, nullptr);
}

EXPORT Error cudaLaunchKernelExC_ptsz(const cudaLaunchConfig_t* config, const void* function,
                                      void** arguments) {
  return launch(config, function, arguments, per_thread());
}

EXPORT Error cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return call([&] {
    require(attributes);
    const Kernel& kernel = kernel_of(function);
    const KernelResources used = resources_of(kernel);
    cudaFuncAttributes all{};
    all.sharedSizeBytes = kernel.lds_bytes, all.localSizeBytes = used.private_bytes;
    all.maxThreadsPerBlock = most_threads(kernel), all.numRegs = used.registers;
    // CUB chooses its kernels' shapes by the first.
    all.ptxVersion = used.ptx_arch;
    all.binaryVersion = 10 * property("major").as<int>() + property("minor").as<int>();
    all.maxDynamicSharedSizeBytes = most_dynamic_shared(kernel);
    all.preferredShmemCarveout = settings_for(kernel).carveout;
    std::memcpy(attributes, &all,
                version() < 12 ? offsetof(cudaFuncAttributes, clusterDimMustBeSet) : sizeof all);
  });
}

EXPORT Error cudaFuncSetAttribute(const void* function, int attribute, int value) {
  return call([&] {
    const Kernel& kernel = kernel_of(function);
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      require(value >= 0 && kernel.lds_bytes + value <= settings().hardware.lds_bytes);
      settings_for(kernel).dynamic_shared_bytes = value;
    } else if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) {
      require(value >= -1 && value <= 100);
      settings_for(kernel).carveout = value;
    } else {
      require(attribute > cudaFuncAttributePreferredSharedMemoryCarveout &&
              attribute <= cudaFuncAttributeClusterSchedulingPolicyPreference);
      not_emulated("clusters of blocks");
    }
  });
}

EXPORT Error cudaFuncSetCacheConfig(const void* function, unsigned preference) {
  return call([&] { kernel_of(function), require(preference <= kLastCachePreference); });
}

EXPORT Error cudaDeviceSetCacheConfig(unsigned preference) {
  return call([&] {
    require(preference <= kLastCachePreference);
    settings_of(current_device()).cache_preference = preference;
  });
}

EXPORT Error cudaDeviceGetCacheConfig(int* preference) {
  return call([&] { give(preference, settings_of(current_device()).cache_preference); });
}

EXPORT Error cudaFuncGetName(const char** name, const void* function) {
  return call(
      [&] { kernel_of(function), give(name, registered_kernels()[function].name.c_str()); });
}

EXPORT Error cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset,
                                  size_t* size) {
  return call([&] {
    const auto& parameters = kernel_of(function).parameters;
    require(index < parameters.size());
    give(offset, parameters[index].offset);
    if (size) *size = parameters[index].size;
  });
}

EXPORT Error cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                    const void* function,
                                                                    int threads, size_t shared,
                                                                    unsigned flags) {
  return call([&] {
    const Kernel& kernel = kernel_of(function);
    require(threads > 0 && flags <= 1);
    give(blocks,
         shared > most_dynamic_shared(kernel) ? 0 : resident_blocks(kernel, threads, shared));
  });
}

EXPORT Error cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                           int threads, size_t shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads, shared,
                                                                0);
}

EXPORT Error cudaOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* function,
                                                       int blocks, int threads) {
  return call([&] {
    const Kernel& kernel = kernel_of(function);
    require(blocks > 0 && threads > 0 && blocks <= resident_blocks(kernel, threads, 0));
    // Like CUDA, this leaves no room for what the system reserves in each block.
    const u64 granule = property("shared_granule").as();
    const u64 share = property("shared_bytes_per_unit").as() / blocks / granule * granule;
    give(bytes, std::min(share - kernel.lds_bytes, most_dynamic_shared(kernel)));
  });
}

}  // namespace pk::standin::cuda
