#include "devices.h"

#include "call_sites.h"
#include "pools.h"
#include "supervisor.h"

namespace pk::standin {

int valid_device(int device, Error otherwise) {
  require(device >= 0 && device < settings().devices, otherwise);
  return device;
}

DeviceSettings& settings_of(int device) {
  static auto* const all = new DeviceSettings[settings().devices];
  return all[valid_device(device)];
}

const Value& property(std::string_view name) { return settings().all["properties"][name]; }

void set_peer_access(int peer, bool is_enabled) {
  require(valid_device(peer) != current_device(), Error::kInvalidDevice);
  require(std::exchange(has_peer_access(current_device(), peer), is_enabled) != is_enabled,
          is_enabled ? Error::kPeerAccessAlreadyEnabled : Error::kPeerAccessNotEnabled);
}

void reset_device(int device) {
  synchronize(unfinished(device));
  destroy_streams(device);
  const u32 site = call_site();
  for (Allocation* const allocation : live_allocations())
    if (allocation->device == device && allocation->kind != Allocation::kVariable &&
        !machine().buffers[allocation->label].is_variable)
      release(*allocation, site);
  destroy_pools(device);
  for (const auto& [address, entry] : std::exchange(heap_of(device), {}).entries)
    if (entry.buffer) machine().device.free(*entry.buffer);
  for (int peer = 0; peer < settings().devices; ++peer) has_peer_access(device, peer) = false;
  settings_of(device) = {};
}

int resident_blocks(const Kernel& kernel, u64 threads, u64 shared) {
  const Hardware& hardware = settings().hardware;
  const u64 lds_bytes = kernel.lds_bytes + shared;
  if (threads > kMostBlockThreads || std::max(lds_bytes, shared) > hardware.lds_bytes) return 0;
  static auto& known = *new std::map<std::array<u64, 3>, int>;
  const auto [entry, is_new] = known.try_emplace({kernel.id, threads, shared});
  if (is_new) entry->second = ask("resident_blocks", kernel.id, threads, lds_bytes).as<int>();
  // Programs size cooperative launches by this, so it must not exceed what those may have.
  const int most = hardware.resident_blocks(kernel.wave_size, threads, lds_bytes);
  return std::min<int>(entry->second, most / hardware.compute_units);
}

KernelResources resources_of(const Kernel& kernel) {
  const Value answer = ask("resources", kernel.id);
  return {answer.at(0).as<int>(), answer.at(1).as(), answer.at(2).as<int>()};
}

}  // namespace pk::standin
