// The program's memory that devices can reach.
//
// Device memory has addresses that the process reserves but cannot access, and that are never used
// again. Pinned and managed memory is the host's own, and kernels work on a copy of it.
#pragma once

#include "machine/machine.h"

namespace pk::standin {

struct Pool;

struct Allocation {
  enum Kind { kDevice, kVariable, kPinned, kManaged, kRegistered };

  bool is_freed() const { return !region; }
  bool is_on_host() const { return kind >= kPinned; }

  Kind kind;
  u64 address, size;
  int device;
  unsigned flags;
  u32 label;
  std::shared_ptr<Region> region;
  std::shared_ptr<Pool> pool = nullptr;  // of stream-ordered memory
};

// One machine holds the memory of all devices, so that their addresses differ.
Machine& machine();

int& current_device();  // of the calling thread
// What kernels of `device` allocate from.
Heap& heap_of(int device);
// Whether kernels of `device` may access the memory of `peer`.
bool& has_peer_access(int device, int peer);

// Throws Error::kOutOfMemory.
Allocation& allocate(Allocation::Kind kind, u64 size, unsigned flags = 0);
Allocation& register_host_memory(u64 address, u64 size, unsigned flags);
// Tracks a buffer that the machine has made.
Allocation& track(const std::shared_ptr<Region>& region, Allocation::Kind kind, unsigned flags = 0);
// Frees or unregisters at once. The caller waits for the work that may use it.
void release(Allocation& allocation, u32 call_site);

// Undoes the release of device memory that had this buffer.
void allocate_again(Allocation& allocation, const std::shared_ptr<Region>& region);

// The allocation that holds `address`, even if it is freed, or null.
Allocation* allocation_at(u64 address);
// The same, but null if it is freed.
Allocation* live_at(const void* pointer);
// The live allocation that `address` lies in or has strayed from, or null.
Allocation* allocation_near(u64 address);
std::vector<Allocation*> live_allocations();
// Whether `address` is among those reserved for allocations.
bool is_reserved(u64 address);
bool is_for_devices(u64 address);
// Whether the functions above can be called without starting the runtime. This needs no lock.
bool has_allocations();
// Whether it is ordinary memory of the host, which devices cannot reach.
bool is_pageable(u64 address);
// The allocation that holds `address`, if that is a device's own memory, or null.
const Allocation* device_memory_at(u64 address);
u64 used_bytes(int device);

}  // namespace pk::standin
