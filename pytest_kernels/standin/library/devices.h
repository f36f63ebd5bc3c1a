// The emulated devices, which are all alike, and what a program can set on each.
#pragma once

#include "error.h"
#include "machine/machine.h"

namespace pk::standin {

// What CUDA lets a program set for one kernel.
struct KernelSettings {
  std::optional<u64> dynamic_shared_bytes;
  int carveout = -1;
};

struct DeviceSettings {
  std::map<u32, KernelSettings> kernels;  // by their ids
  // Programs can read the rest back, and it changes nothing else.
  std::map<unsigned, u64> other_limits;
  int cache_preference = 0;
  unsigned flags = 0;
  u64 stack_bytes = 1024;
};

constexpr int kMostBlockThreads = 1024;
// Nothing is timed, so these only need to be safe to divide by.
constexpr int kClockKHz = 1'000'000, kBusBits = 1024, kL2Bytes = 4 << 20;

// Returns `device` if there is such a device.
int valid_device(int device, Error otherwise = Error::kInvalidDevice);
DeviceSettings& settings_of(int device);
// An item of `device_properties` in standin/properties.py.
const Value& property(std::string_view name);

// Enables or disables the current device's access to the memory of `peer`.
void set_peer_access(int peer, bool is_enabled);
// Waits for the device, and destroys its streams, memory and settings.
void reset_device(int device);

// How many blocks of a kernel one compute unit can hold. It is 0 if such a block cannot run.
int resident_blocks(const Kernel& kernel, u64 threads, u64 shared);

struct KernelResources {
  int registers;
  u64 private_bytes;
  int ptx_arch;  // such as 80 for compute_80, or 0 for AMD
};
KernelResources resources_of(const Kernel& kernel);

}  // namespace pk::standin
