// Devices, their properties and contexts, as in hip_device.cpp, hip_device_runtime.cpp,
// hip_peer.cpp and hip_context.cpp of hipamd/src.
#include "devices.h"

#include <climits>
#include <cstdio>

#include "allocations.h"
#include "capture.h"
#include "hip/calls.h"
#include "hip/layouts.h"
#include "notifications.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

constexpr int kWallClockKHz = 100'000;
// The bits of `hipDeviceArch_t` that HIP sets for every GPU.
constexpr unsigned kFeatures = 0b0'1001'0111'1111'1111;

int number(std::string_view name) { return property(name).as<int>(); }

void copy_text(char* to, std::size_t size, const std::string& text) {
  to[text.copy(to, size - 1)] = 0;
}

// The fields that both layouts have.
template <class Properties> Properties common_properties(int device) {
  Properties all{};
  copy_text(all.name, sizeof all.name, property("name").text());
  copy_text(all.gcnArchName, sizeof all.gcnArchName, property("arch").text());
  all.major = number("major"), all.minor = number("minor");
  all.totalGlobalMem = settings().memory_bytes;
  all.sharedMemPerBlock = all.maxSharedMemoryPerMultiProcessor = settings().hardware.lds_bytes;
  all.regsPerBlock = number("registers_per_unit");
  all.warpSize = settings().wave_size;
  all.maxThreadsPerBlock = kMostBlockThreads;
  std::copy_n(settings().largest_block.begin(), 3, all.maxThreadsDim);
  // HIP reports these for every GPU, whatever it enforces.
  all.maxGridSize[0] = INT_MAX, all.maxGridSize[1] = all.maxGridSize[2] = 65536;
  all.multiProcessorCount = settings().hardware.compute_units;
  all.maxThreadsPerMultiProcessor = number("threads_per_unit");
  all.clockRate = all.memoryClockRate = all.clockInstructionRate = kClockKHz;
  all.memoryBusWidth = kBusBits, all.l2CacheSize = kL2Bytes;
  all.totalConstMem = all.memPitch = INT_MAX;
  all.textureAlignment = all.texturePitchAlignment = rules().pitch_alignment;
  all.arch = kFeatures;
  all.pciBusID = 1 + valid_device(device);
  all.concurrentKernels = all.canMapHostMemory = all.cooperativeLaunch = 1;
  all.managedMemory = all.concurrentManagedAccess = 1;
  return all;
}

v6::hipDeviceProp_t properties(int device) {
  auto all = common_properties<v6::hipDeviceProp_t>(device);
  std::snprintf(all.uuid, sizeof all.uuid, "emulated%07x", device & 0xff);
  all.sharedMemPerBlockOptin = all.sharedMemPerMultiprocessor = all.sharedMemPerBlock;
  all.regsPerMultiprocessor = all.regsPerBlock;
  all.maxBlocksPerMultiProcessor = all.maxThreadsPerMultiProcessor / kMostBlockThreads;
  all.asyncEngineCount = all.deviceOverlap = all.streamPrioritiesSupported = 1;
  all.globalL1CacheSupported = all.localL1CacheSupported = all.unifiedAddressing = 1;
  all.hostRegisterSupported = all.canUseHostPointerForRegisteredMem = 1;
  all.hostNativeAtomicSupported = all.memoryPoolsSupported = 1;
  return all;
}

u64 attribute_of(const v6::hipDeviceProp_t& all, int attribute) {
  switch (attribute) {
    case hipDeviceAttributeAsyncEngineCount: return all.asyncEngineCount;
    case hipDeviceAttributeCanMapHostMemory: return all.canMapHostMemory;
    case hipDeviceAttributeCanUseHostPointerForRegisteredMem:
      return all.canUseHostPointerForRegisteredMem;
    case hipDeviceAttributeClockRate: return all.clockRate;
    case hipDeviceAttributeConcurrentKernels: return all.concurrentKernels;
    case hipDeviceAttributeConcurrentManagedAccess: return all.concurrentManagedAccess;
    case hipDeviceAttributeCooperativeLaunch: return all.cooperativeLaunch;
    case hipDeviceAttributeDeviceOverlap: return all.deviceOverlap;
    case hipDeviceAttributeGlobalL1CacheSupported: return all.globalL1CacheSupported;
    case hipDeviceAttributeHostNativeAtomicSupported: return all.hostNativeAtomicSupported;
    case hipDeviceAttributeL2CacheSize: return all.l2CacheSize;
    case hipDeviceAttributeLocalL1CacheSupported: return all.localL1CacheSupported;
    case hipDeviceAttributeComputeCapabilityMajor: return all.major;
    case hipDeviceAttributeManagedMemory: return all.managedMemory;
    case hipDeviceAttributeMaxBlocksPerMultiProcessor: return all.maxBlocksPerMultiProcessor;
    case hipDeviceAttributeMaxBlockDimX: return all.maxThreadsDim[0];
    case hipDeviceAttributeMaxBlockDimY: return all.maxThreadsDim[1];
    case hipDeviceAttributeMaxBlockDimZ: return all.maxThreadsDim[2];
    case hipDeviceAttributeMaxGridDimX: return all.maxGridSize[0];
    case hipDeviceAttributeMaxGridDimY: return all.maxGridSize[1];
    case hipDeviceAttributeMaxGridDimZ: return all.maxGridSize[2];
    case hipDeviceAttributeMaxThreadsPerBlock: return all.maxThreadsPerBlock;
    case hipDeviceAttributeMaxThreadsPerMultiProcessor: return all.maxThreadsPerMultiProcessor;
    case hipDeviceAttributeMaxPitch: return all.memPitch;
    case hipDeviceAttributeMemoryBusWidth: return all.memoryBusWidth;
    case hipDeviceAttributeMemoryClockRate: return all.memoryClockRate;
    case hipDeviceAttributeComputeCapabilityMinor: return all.minor;
    case hipDeviceAttributeMultiprocessorCount: return all.multiProcessorCount;
    case hipDeviceAttributePciBusId: return all.pciBusID;
    case hipDeviceAttributeMaxRegistersPerBlock: return all.regsPerBlock;
    case hipDeviceAttributeMaxRegistersPerMultiprocessor: return all.regsPerMultiprocessor;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: return all.sharedMemPerBlock;
    case hipDeviceAttributeSharedMemPerBlockOptin: return all.sharedMemPerBlockOptin;
    case hipDeviceAttributeSharedMemPerMultiprocessor: return all.sharedMemPerMultiprocessor;
    case hipDeviceAttributeStreamPrioritiesSupported: return all.streamPrioritiesSupported;
    case hipDeviceAttributeTextureAlignment: return all.textureAlignment;
    case hipDeviceAttributeTexturePitchAlignment: return all.texturePitchAlignment;
    case hipDeviceAttributeTotalConstantMemory: return all.totalConstMem;
    case hipDeviceAttributeTotalGlobalMem: return all.totalGlobalMem;
    case hipDeviceAttributeUnifiedAddressing: return all.unifiedAddressing;
    case hipDeviceAttributeWarpSize: return all.warpSize;
    case hipDeviceAttributeMemoryPoolsSupported: return all.memoryPoolsSupported;
    case hipDeviceAttributeHostRegisterSupported: return all.hostRegisterSupported;
    case hipDeviceAttributeClockInstructionRate: return all.clockInstructionRate;
    case hipDeviceAttributeMaxSharedMemoryPerMultiprocessor:
      return all.maxSharedMemoryPerMultiProcessor;
    case hipDeviceAttributePhysicalMultiProcessorCount: return all.multiProcessorCount;
    case hipDeviceAttributeCanUseStreamWaitValue:
    case hipDeviceAttributeFineGrainSupport: return 1;
    case hipDeviceAttributeWallClockRate: return kWallClockKHz;
  }
  // The rest describe features that the emulated devices lack, such as textures.
  if ((attribute >= 0 && attribute <= hipDeviceAttributeMemoryPoolSupportedHandleTypes) ||
      (attribute >= hipDeviceAttributeClockInstructionRate &&
       attribute <= hipDeviceAttributeWallClockRate))
    return 0;
  require(linked_version() >= 7 && attribute > 0);
  not_emulated("the device attribute " + std::to_string(attribute));
}

u64& limit_of(unsigned limit) {
  enum { kStackSize, kPrintfFifoSize, kMallocHeapSize };
  require(limit <= kMallocHeapSize);
  require(limit != kPrintfFifoSize, Error::kUnsupportedLimit);
  const int device = current_device();
  return limit == kStackSize ? settings_of(device).stack_bytes : heap_of(device).limit;
}

// HIP has one context for each device.
constexpr std::uintptr_t kContextStep = 16;
std::uintptr_t context_of(int device) { return kContextStep * (device + 1); }

int device_of(std::uintptr_t context) {
  return valid_device(context % kContextStep ? -1 : context / kContextStep - 1,
                      Error::kInvalidContext);
}

std::vector<std::uintptr_t>& context_stack() {
  return of_this_thread<std::vector<std::uintptr_t>>();
}

}  // namespace

EXPORT Error hipInit(unsigned flags) {
  return call([&] { require(!flags); });
}

EXPORT Error hipRuntimeGetVersion(int* version) {
  const int major = linked_version(), minor = major == 5 ? 7 : major == 6 ? 4 : 0;
  return call([&] { give(version, major * 10'000'000 + minor * 100'000); });
}

EXPORT Error hipDriverGetVersion(int* version) { return hipRuntimeGetVersion(version); }

EXPORT Error hipGetDeviceCount(int* count) {
  return call([&] { give(count, settings().devices); });
}

EXPORT Error hipGetDevice(int* device) {
  return call([&] { give(device, current_device()); });
}

EXPORT Error hipSetDevice(int device) {
  return call([&] { current_device() = valid_device(device); });
}

EXPORT Error hipDeviceGet(int* handle, int device) {
  return call([&] { require(handle), give(handle, valid_device(device)); });
}

// The devices are alike, so the first matches as well as any.
EXPORT Error hipChooseDevice(int* device, const void* wanted) {
  return call([&] { require(wanted), give(device, 0); });
}
EXPORT Error hipChooseDeviceR0000(int* device, const void* wanted) {
  return hipChooseDevice(device, wanted);
}
EXPORT Error hipChooseDeviceR0600(int* device, const void* wanted) {
  return hipChooseDevice(device, wanted);
}

EXPORT Error hipGetDevicePropertiesR0600(v6::hipDeviceProp_t* all, int device) {
  return call([&] { require(all), *all = properties(device); });
}

EXPORT Error hipGetDevicePropertiesR0000(v5::hipDeviceProp_t* all, int device) {
  return call([&] {
    require(all);
    *all = common_properties<v5::hipDeviceProp_t>(device);
    all->gcnArch = 100 * all->major + 10 * all->minor + number("stepping");
  });
}

// Newer headers rename this call, so the name keeps the old layout in every version.
EXPORT Error hipGetDeviceProperties(v5::hipDeviceProp_t* all, int device) {
  return hipGetDevicePropertiesR0000(all, device);
}

EXPORT Error hipDeviceGetAttribute(int* value, int attribute, int device) {
  return call([&] {
    give(value, std::min<u64>(attribute_of(properties(device), attribute), INT_MAX));
    if (attribute == hipDeviceAttributeHdpMemFlushCntl ||
        attribute == hipDeviceAttributeHdpRegFlushCntl)
      give(reinterpret_cast<void**>(value), nullptr);
  });
}

EXPORT Error hipDeviceGetName(char* name, int size, int device) {
  return call([&] {
    valid_device(device), require(name && size > 0);
    copy_text(name, size, property("name").text());
  });
}

EXPORT Error hipDeviceGetUuid(char* uuid, int device) {
  return call([&] { require(uuid), std::memcpy(uuid, properties(device).uuid, 16); });
}

EXPORT Error hipDeviceTotalMem(std::size_t* bytes, int device) {
  return call([&] { give(bytes, properties(device).totalGlobalMem); });
}

EXPORT Error hipDeviceComputeCapability(int* major, int* minor, int device) {
  return call(
      [&] { valid_device(device), give(major, number("major")), give(minor, number("minor")); });
}

EXPORT Error hipDeviceGetPCIBusId(char* text, int size, int device) {
  return call([&] {
    const int bus = properties(device).pciBusID;
    require(text && size > 0 && std::snprintf(text, size, "0000:%02x:00.0", bus) < size);
  });
}

EXPORT Error hipDeviceGetByPCIBusId(int* device, const char* text) {
  return call([&] {
    unsigned domain, bus, slot;
    require(text && std::sscanf(text, "%x:%x:%x", &domain, &bus, &slot) == 3 && !domain && !slot);
    give(device, valid_device(bus - 1, Error::kInvalidValue));
  });
}

EXPORT Error hipDeviceSynchronize() {
  return call([] {
    refuse_during_any_capture(Error::kCaptureUnsupported);
    synchronize(unfinished(current_device()));
    notify_waited("DeviceSynchronize");
  });
}

EXPORT Error hipDeviceReset() {
  return call([] { reset_device(current_device()); });
}

EXPORT Error hipSetDeviceFlags(unsigned flags) {
  constexpr unsigned kSchedules = 7, kAllFlags = 31;
  return call([&] {
    require(flags <= kAllFlags && __builtin_popcount(flags & kSchedules) <= 1);
    settings_of(current_device()).flags = flags & kSchedules;
  });
}

EXPORT Error hipGetDeviceFlags(unsigned* flags) {
  return call([&] { give(flags, settings_of(current_device()).flags); });
}

EXPORT Error hipDeviceGetLimit(std::size_t* value, unsigned limit) {
  return call([&] { give(value, limit_of(limit)); });
}

EXPORT Error hipDeviceSetLimit(unsigned limit, std::size_t value) {
  return call([&] { require(value < settings().memory_bytes), limit_of(limit) = value; });
}

// AMD's GPUs have neither setting, so HIP ignores both.
EXPORT Error hipDeviceSetCacheConfig(int) {
  return call([] {});
}
EXPORT Error hipDeviceSetSharedMemConfig(int) {
  return call([] {});
}

EXPORT Error hipDeviceGetCacheConfig(int* preference) {
  return call([&] { give(preference, 0); });
}

EXPORT Error hipDeviceGetSharedMemConfig(int* banks) {
  constexpr int kFourBytes = 1;
  return call([&] { give(banks, kFourBytes); });
}

EXPORT Error hipProfilerStart() {
  return call([] { throw Error::kNotSupported; });
}
EXPORT Error hipProfilerStop() { return hipProfilerStart(); }

EXPORT Error hipDeviceCanAccessPeer(int* can, int device, int peer) {
  return call([&] { give(can, valid_device(device) != valid_device(peer)); });
}

EXPORT Error hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  return call([&] { require(!flags), set_peer_access(peer, true); });
}

EXPORT Error hipDeviceDisablePeerAccess(int peer) {
  return call([&] { set_peer_access(peer, false); });
}

EXPORT Error hipDeviceGetP2PAttribute(int* value, unsigned attribute, int device, int peer) {
  enum { kRank, kAccess, kAtomics, kArrays };
  return call([&] {
    require(valid_device(device) != valid_device(peer), Error::kInvalidDevice);
    require(attribute <= kArrays);
    give(value, attribute == kAccess || attribute == kAtomics);
  });
}

EXPORT Error hipCtxCreate(std::uintptr_t* context, unsigned, int device) {
  return call([&] {
    give(context, context_of(valid_device(device, Error::kInvalidValue)));
    context_stack().push_back(*context);
  });
}

EXPORT Error hipCtxDestroy(std::uintptr_t context) {
  return call([&] {
    require(context);
    if (!context_stack().empty() && context_stack().back() == context) context_stack().pop_back();
  });
}

EXPORT Error hipCtxPushCurrent(std::uintptr_t context) {
  return call([&] { current_device() = device_of(context), context_stack().push_back(context); });
}

EXPORT Error hipCtxPopCurrent(std::uintptr_t* context) {
  return call([&] {
    require(!context_stack().empty(), Error::kInvalidContext);
    if (context) *context = context_stack().back();
    context_stack().pop_back();
  });
}

EXPORT Error hipCtxSetCurrent(std::uintptr_t context) {
  return call([&] {
    if (context) current_device() = device_of(context);
    if (!context_stack().empty()) context_stack().pop_back();
    if (context) context_stack().push_back(context);
  });
}

EXPORT Error hipCtxGetCurrent(std::uintptr_t* context) {
  return call([&] { give(context, context_of(current_device())); });
}

EXPORT Error hipCtxGetDevice(int* device) { return hipGetDevice(device); }

EXPORT Error hipDevicePrimaryCtxRetain(std::uintptr_t* context, int device) {
  return call([&] { give(context, context_of(valid_device(device))); });
}

EXPORT Error hipDevicePrimaryCtxRelease(int device) {
  return call([&] { valid_device(device); });
}

}  // namespace pk::standin::hip
