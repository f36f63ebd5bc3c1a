#include "schedule/trial.h"

#include "schedule/parallel.h"
#include "schedule/run.h"

namespace pk {
namespace {

// Hides the writable buffers for a while, so that an access to one is a finding.
class HiddenBuffers {
 public:
  explicit HiddenBuffers(Device& device) : device(device) { device.hide_writable(true); }
  ~HiddenBuffers() { device.hide_writable(false); }

 private:
  Device& device;
};

void collect_marks(Device& device, const std::shared_ptr<Region>& buffer, u32 first) {
  if (!buffer->origins) return;
  for (u64 at = 0; at < buffer->size; ++at) {
    if (buffer->state_at(at) != kUndefined) continue;
    const u32 store = buffer->origins[at];
    if (store >= first && device.origins.is_noted(device.origins[store].parent))
      device.marks.push_back({buffer, at, store});
  }
}

}  // namespace

std::optional<Finding> try_out(Device& device, const Program& program, const Launch& launch) {
  const u32 origins = device.origins.size();
  device.marks.clear();
  std::optional<HiddenBuffers> hidden;
  if (launch.trial == Trial::kScreen) hidden.emplace(device);
  // The real kernel is the one that is checked for races, so one pass is enough.
  Verdicts verdicts;
  Inquiry inquiry(verdicts);
  inquiry.most_ticks = launch.most_ticks;
  std::optional<Finding> finding;
  if (!run_in_parallel(device, program, launch, finding))
    finding = Run(device, program, launch, inquiry, Pass::kFilter).go();
  for (const auto& buffer : device.touched) {
    if (launch.trial == Trial::kChecked) collect_marks(device, buffer, origins);
    buffer->roll_back();
  }
  if (device.marks.empty()) device.origins.truncate(origins);
  return finding;
}

}  // namespace pk
