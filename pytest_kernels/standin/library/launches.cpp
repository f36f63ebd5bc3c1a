#include "launches.h"

#include <unistd.h>

#include <cstdio>

#include "call_sites.h"
#include "devices.h"
#include "lock.h"
#include "pools.h"
#include "races/ordering.h"
#include "supervisor.h"

namespace pk::standin {
namespace {

// The supervisor keeps the errors themselves, so that it can report them however the process ends.
std::set<pid_t>& threads_with_unread_errors() {
  static auto& all = *new std::set<pid_t>;
  return all;
}

bool take_unread_error() {
  return !threads_with_unread_errors().empty() && threads_with_unread_errors().erase(gettid());
}

bool exceeds(const Dim3& sizes, const Dim3& limits) {
  return sizes[0] > limits[0] || sizes[1] > limits[1] || sizes[2] > limits[2];
}

bool is_empty(const Dim3& sizes) { return !sizes[0] || !sizes[1] || !sizes[2]; }

Value describe(const LaunchShape& shape) {
  return list(Value::list_of(shape.grid), Value::list_of(shape.block), shape.shared,
              shape.cooperative);
}

// This runs after the program's own destructors, since it depends on this library.
[[gnu::destructor]] void at_exit() {
  Lock lock;
  if (is_connected()) finish_devices();
}

}  // namespace

Violation violation(const Kernel& kernel, const LaunchShape& shape) {
  const Settings& limits = settings();
  const u64 threads = volume(shape.block), lds_bytes = kernel.lds_bytes + shape.shared;
  if (is_empty(shape.grid)) return Violation::kEmptyGrid;
  if (is_empty(shape.block)) return Violation::kEmptyBlock;
  if (exceeds(shape.grid, limits.largest_grid)) return Violation::kGrid;
  for (int axis = 0; axis < 3; ++axis)
    if (u64(shape.grid[axis]) * shape.block[axis] > limits.most_threads) return Violation::kGrid;
  if (exceeds(shape.block, limits.largest_block) || threads > kMostBlockThreads)
    return Violation::kBlock;
  if (threads > kernel.max_block) return Violation::kLaunchBounds;
  if (std::max(lds_bytes, shape.shared) > limits.hardware.lds_bytes) return Violation::kLds;
  const u32 resident = limits.hardware.resident_blocks(kernel.wave_size, threads, lds_bytes);
  return shape.cooperative && volume(shape.grid) > resident ? Violation::kResidency
                                                            : Violation::kNone;
}

std::string pack_arguments(const Kernel& kernel, void* const* pointers) {
  require(pointers || kernel.parameters.empty());
  std::string block;
  for (const auto& [offset, size] : kernel.parameters) {
    block.resize(offset);
    block.append(static_cast<const char*>(*pointers++), size);
  }
  return block;
}

KernelLaunch::KernelLaunch(std::shared_ptr<Module> module, Kernel& kernel, const LaunchShape& shape,
                           std::string arguments)
    : module(std::move(module)), kernel(&kernel), shape(shape), arguments(std::move(arguments)) {
  call_site = standin::call_site();
  const auto& [x, y, z] = shape.grid;
  if (double(x) * y * z > kMaxBlocks) ask("too_many_blocks", Value::list_of(shape.grid));
}

bool KernelLaunch::run(Stream& stream) {
  if (memory && !memory->rewind()) return false;
  if (!memory) {
    memory = std::make_unique<LaunchMemory>();
    if (settings().wants_launch_starts) ask("launching", kernel->id, describe(shape));
  }
  LaunchRequest request{*kernel,          module->variables(stream.device),
                        shape.grid,       shape.block,
                        arguments,        shape.shared,
                        shape.cooperative};
  apply_settings(request);
  request.observer = memory.get();
  request.call_site = call_site;
  if (!heap) heap = std::make_shared<HeapChanges>(heap_of(stream.device));
  request.heap = heap.get();
  result = machine().launch(request, supervisor());

  const auto& stop = result.stop(Trial::kReal);
  const bool waits = stop && stop->finding.cause == "deadlock" && memory->waits();
  if (!waits) finish();
  check_peer_access(stream.device);
  memory->save_old_flags(stream);
  memory->write_back(call_site);
  memory->footprint.publish(stream, call_site, result.serial);
  if (waits) note_progress();
  return !waits;
}

void KernelLaunch::check_peer_access(int device) const {
  // The entries' order depends on the CPU threads, so each buffer's least is the one reported.
  std::map<u32, const Footprint::Entry*> firsts;
  for (const auto& [key, entry] : memory->footprint.entries) {
    const Footprint::Entry*& first = firsts[entry.region->label];
    if (!first || std::tie(entry.site, entry.kind) < std::tie(first->site, first->kind))
      first = &entry;
  }
  for (const auto& [label, entry] : firsts) {
    const Allocation* const allocation = allocation_at(entry->region->base);
    if (!allocation || allocation->kind != Allocation::kDevice || allocation->device == device ||
        has_peer_access(device, allocation->device) ||
        (allocation->pool && allocation->pool->access[device]))
      continue;
    const char* const role = entry->kind & PageAccess::kWrites ? "write" : "read";
    ask("no_peer_access",
        list(role, "kernel", call_site, machine().report_launch(result.serial), entry->site),
        machine().report_buffer(allocation->label), device, allocation->device);
  }
}

void KernelLaunch::finish() {
  if (!result.output.empty()) {
    std::fwrite(result.output.data(), 1, result.output.size(), stdout);
    std::fflush(stdout);
  }
  if (settings().wants_launches)
    ask("launched", kernel->id, describe(shape), Machine::report_counts(result, kernel->wave_size));
  if (result.stop(Trial::kReal) || result.stop(Trial::kChecked) || kernel->lacks_checks)
    ask("judge", kernel->id, machine().report(result));
}

void note_failed_launch(const Kernel* kernel, const LaunchShape& shape, Error error,
                        const std::string& reason) {
  if (threads_with_unread_errors().insert(gettid()).second)
    ask("launch_failed", gettid(),
        list(kernel ? Value(kernel->id) : Value(), describe(shape), error, reason, call_site()));
}

void note_error_read() {
  if (take_unread_error()) ask("error_read", gettid());
}

void note_error_lost() {
  if (take_unread_error()) ask("unread_error", gettid(), call_site());
}

void finish_devices() {
  for (const pid_t thread : std::exchange(threads_with_unread_errors(), {}))
    ask("unread_error", thread, 0);
  // A callback that calls `exit` would wait for itself.
  if (is_in_host_call()) return;
  for (int device = 0; device < settings().devices; ++device) synchronize(unfinished(device));
}

}  // namespace pk::standin
