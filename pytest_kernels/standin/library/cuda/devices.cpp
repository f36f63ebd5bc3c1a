// Devices, their properties and their settings.
#include "devices.h"

#include <climits>
#include <cstdio>

#include "cuda/api.h"
#include "modules.h"
#include "supervisor.h"

namespace pk::standin::cuda {
namespace {

int number(std::string_view name) { return property(name).as<int>(); }

// The attributes that are left out are 0. They describe what is not emulated, such as textures.
std::map<int, int> attributes_of(int device) {
  const Settings& all = settings();
  const int registers = number("registers_per_unit"), shared = number("shared_bytes_per_unit");
  std::map<int, int> values{
      {cudaDevAttrMaxThreadsPerBlock, kMostBlockThreads},
      {cudaDevAttrMaxSharedMemoryPerBlock, number("shared_bytes")},
      {cudaDevAttrTotalConstantMemory, 64 << 10},
      {cudaDevAttrWarpSize, all.wave_size},
      {cudaDevAttrMaxPitch, INT_MAX},
      {cudaDevAttrMaxRegistersPerBlock, registers},
      {cudaDevAttrClockRate, kClockKHz},
      {cudaDevAttrTextureAlignment, 512},
      {cudaDevAttrMultiProcessorCount, all.hardware.compute_units},
      {cudaDevAttrPciBusId, 1 + valid_device(device)},
      {cudaDevAttrMemoryClockRate, kClockKHz},
      {cudaDevAttrGlobalMemoryBusWidth, kBusBits},
      {cudaDevAttrL2CacheSize, kL2Bytes},
      {cudaDevAttrMaxThreadsPerMultiProcessor, number("threads_per_unit")},
      {cudaDevAttrAsyncEngineCount, 2},
      {cudaDevAttrTexturePitchAlignment, 32},
      {cudaDevAttrComputeCapabilityMajor, number("major")},
      {cudaDevAttrComputeCapabilityMinor, number("minor")},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, shared},
      {cudaDevAttrMaxRegistersPerMultiprocessor, registers},
      {cudaDevAttrSingleToDoublePrecisionPerfRatio, 2},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, all.hardware.lds_bytes},
      {cudaDevAttrMaxBlocksPerMultiprocessor, number("blocks_per_unit")},
      {cudaDevAttrReservedSharedMemoryPerBlock, shared - all.hardware.lds_bytes},
  };
  for (int axis = 0; axis < 3; ++axis) {
    values[cudaDevAttrMaxBlockDimX + axis] = all.largest_block[axis];
    values[cudaDevAttrMaxGridDimX + axis] = all.largest_grid[axis];
  }
  for (const int feature :
       {cudaDevAttrGpuOverlap, cudaDevAttrCanMapHostMemory, cudaDevAttrConcurrentKernels,
        cudaDevAttrUnifiedAddressing, cudaDevAttrStreamPrioritiesSupported,
        cudaDevAttrGlobalL1CacheSupported, cudaDevAttrLocalL1CacheSupported,
        cudaDevAttrManagedMemory, cudaDevAttrConcurrentManagedAccess,
        cudaDevAttrComputePreemptionSupported, cudaDevAttrCanUseHostPointerForRegisteredMem,
        cudaDevAttrCooperativeLaunch, cudaDevAttrHostRegisterSupported,
        cudaDevAttrMemoryPoolsSupported})
    values[feature] = 1;
  return values;
}

// CUB asks for attributes at every call.
int attribute_of(int device, int attribute) {
  static auto& known = *new std::map<int, std::map<int, int>>;
  if (!known.count(device)) known[device] = attributes_of(device);
  return known[device][attribute];
}

template <class Properties> Properties properties_of(int device) {
  Properties all{};
  property("name").text().copy(all.name, sizeof all.name - 1);
  std::snprintf(all.uuid, sizeof all.uuid, "emulated%07x", device & 0xff);
  all.totalGlobalMem = settings().memory_bytes;
#define SET(field, attribute) all.field = attribute_of(device, cudaDevAttr##attribute)
  for (int axis = 0; axis < 3; ++axis)
    SET(maxThreadsDim[axis], MaxBlockDimX + axis), SET(maxGridSize[axis], MaxGridDimX + axis);
  SET(sharedMemPerBlock, MaxSharedMemoryPerBlock);
  SET(regsPerBlock, MaxRegistersPerBlock);
  SET(warpSize, WarpSize);
  SET(memPitch, MaxPitch);
  SET(maxThreadsPerBlock, MaxThreadsPerBlock);
  SET(totalConstMem, TotalConstantMemory);
  SET(major, ComputeCapabilityMajor);
  SET(minor, ComputeCapabilityMinor);
  SET(textureAlignment, TextureAlignment);
  SET(texturePitchAlignment, TexturePitchAlignment);
  SET(multiProcessorCount, MultiProcessorCount);
  SET(canMapHostMemory, CanMapHostMemory);
  SET(concurrentKernels, ConcurrentKernels);
  SET(pciBusID, PciBusId);
  SET(asyncEngineCount, AsyncEngineCount);
  SET(unifiedAddressing, UnifiedAddressing);
  SET(memoryBusWidth, GlobalMemoryBusWidth);
  SET(l2CacheSize, L2CacheSize);
  SET(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
  SET(streamPrioritiesSupported, StreamPrioritiesSupported);
  SET(globalL1CacheSupported, GlobalL1CacheSupported);
  SET(localL1CacheSupported, LocalL1CacheSupported);
  SET(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
  SET(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
  SET(managedMemory, ManagedMemory);
  SET(concurrentManagedAccess, ConcurrentManagedAccess);
  SET(computePreemptionSupported, ComputePreemptionSupported);
  SET(canUseHostPointerForRegisteredMem, CanUseHostPointerForRegisteredMem);
  SET(cooperativeLaunch, CooperativeLaunch);
  SET(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
  SET(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor);
  SET(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
  SET(hostRegisterSupported, HostRegisterSupported);
  SET(memoryPoolsSupported, MemoryPoolsSupported);
  if constexpr (std::is_same_v<Properties, v12::cudaDeviceProp>) {
    SET(clockRate, ClockRate);
    SET(memoryClockRate, MemoryClockRate);
    SET(deviceOverlap, GpuOverlap);
    SET(singleToDoublePrecisionPerfRatio, SingleToDoublePrecisionPerfRatio);
  }
#undef SET
  return all;
}

template <class Properties> Error give_properties(void* to, int device, size_t size) {
  return call([&] {
    require(to);
    const auto all = properties_of<Properties>(device);
    std::memcpy(to, &all, size);
  });
}

void set_flags(int device, unsigned flags) {
  constexpr unsigned kSchedules = 7, kAllFlags = 0xff;
  require(flags <= kAllFlags && __builtin_popcount(flags & kSchedules) <= 1);
  settings_of(device).flags = flags;
}

bool is_in_hip(unsigned limit) {
  return limit == cudaLimitStackSize || limit == cudaLimitMallocHeapSize;
}

u64& other_limit(unsigned limit) {
  constexpr u64 kFirstValues[] = {0, 1 << 20, 0, 0, 2048, 64, 0};
  require(limit < std::size(kFirstValues));
  require(limit != cudaLimitDevRuntimeSyncDepth, Error::kUnsupportedLimit);
  auto& limits = settings_of(current_device()).other_limits;
  return limits.try_emplace(limit, kFirstValues[limit]).first->second;
}

}  // namespace

EXPORT Error cudaRuntimeGetVersion(int* value) {
  const int minor = version() == 11 ? 8 : version() == 12 ? 9 : 0;
  return call([&] { give(value, 1000 * version() + 10 * minor); });
}

EXPORT Error cudaDriverGetVersion(int* value) { return cudaRuntimeGetVersion(value); }

EXPORT Error cudaGetDeviceProperties_v2(void* all, int device) {
  return give_properties<v12::cudaDeviceProp>(all, device, sizeof(v12::cudaDeviceProp));
}

// CUDA 12's headers rename this call, so there it keeps the shorter structure of CUDA 11.
EXPORT Error cudaGetDeviceProperties(void* all, int device) {
  if (version() >= 13)
    return give_properties<v13::cudaDeviceProp>(all, device, sizeof(v13::cudaDeviceProp));
  return give_properties<v12::cudaDeviceProp>(all, device,
                                              offsetof(v12::cudaDeviceProp, hostRegisterSupported));
}

EXPORT Error cudaDeviceGetAttribute(int* value, int attribute, int device) {
  // Later releases add attributes, which are features that the emulated devices lack.
  constexpr int kBeyondAll = 256;
  return call([&] {
    require(attribute > 0 && attribute < kBeyondAll);
    give(value, attribute_of(device, attribute));
  });
}

EXPORT Error cudaInitDevice(int device, unsigned device_flags, unsigned has_flags) {
  return call([&] {
    valid_device(device), require(has_flags <= 1);
    if (has_flags) set_flags(device, device_flags);
  });
}

EXPORT Error cudaSetDeviceFlags(unsigned flags) {
  return call([&] { set_flags(current_device(), flags); });
}

EXPORT Error cudaGetDeviceFlags(unsigned* flags) {
  constexpr unsigned kMapsHost = 8;
  return call([&] { give(flags, settings_of(current_device()).flags | kMapsHost); });
}

EXPORT Error cudaDeviceGetLimit(size_t* value, unsigned limit) {
  if (is_in_hip(limit)) return hip::hipDeviceGetLimit(value, limit);
  return call([&] { give(value, other_limit(limit)); });
}

EXPORT Error cudaDeviceSetLimit(unsigned limit, size_t value) {
  if (is_in_hip(limit)) return hip::hipDeviceSetLimit(limit, value);
  return call([&] { other_limit(limit) = value; });
}

// Unlike HIP, CUDA loads the device code again.
EXPORT Error cudaDeviceReset() {
  return call([] {
    reset_device(current_device());
    for (const auto* symbols : {&registered_kernels(), &registered_variables()})
      for (const auto& [address, symbol] : *symbols)
        symbol.module->reset_variables(current_device());
  });
}

EXPORT Error cudaProfilerStart() {
  return call([] {});
}
EXPORT Error cudaProfilerStop() { return cudaProfilerStart(); }

EXPORT Error cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return call([&] {
    require(!flags), require(peer != current_device(), Error::kPeerAccessUnsupported);
    set_peer_access(peer, true);
  });
}

EXPORT Error cudaDeviceDisablePeerAccess(int peer) {
  return call([&] {
    require(peer != current_device(), Error::kPeerAccessNotEnabled);
    set_peer_access(peer, false);
  });
}

// CUDA counts these attributes from 1.
EXPORT Error cudaDeviceGetP2PAttribute(int* value, unsigned attribute, int device, int peer) {
  return hip::hipDeviceGetP2PAttribute(value, attribute - 1, device, peer);
}

}  // namespace pk::standin::cuda
