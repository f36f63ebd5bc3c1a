#include "notifications.h"

#include "rules.h"
#include "supervisor.h"

namespace pk::standin {
namespace {

Value describe(const Allocation& allocation) {
  return list(allocation.address, allocation.size, machine().report_buffer(allocation.label));
}

// Tools count the memory that a kernel may have to itself, so not the host's pinned memory.
bool is_device_memory(const Allocation* allocation) {
  return allocation && (!allocation->is_on_host() || allocation->kind == Allocation::kManaged);
}

}  // namespace

void notify_allocated(const Allocation& allocation) {
  if (settings().wants_events && is_device_memory(&allocation))
    ask("allocated", describe(allocation));
}

void notify_freed(const Allocation& allocation) {
  if (settings().wants_events && is_device_memory(&allocation)) ask("freed", allocation.address);
}

void notify_copied(const Allocation* target, const Allocation* source, u64 bytes) {
  const bool to_device = is_device_memory(target);
  if (settings().wants_events && (to_device || is_device_memory(source)))
    ask("copied", describe(to_device ? *target : *source), bytes, to_device);
}

void notify_waited(const char* call) {
  if (settings().wants_events) ask("waited", rules().prefix + std::string(call));
}

}  // namespace pk::standin
