#include "launch.h"

#include <algorithm>
#include <cfenv>

#include "run.h"

namespace pk {
namespace {

// Restores what a launch borrows, however it ends.
class LaunchScope {
 public:
  explicit LaunchScope(Device& device) : device(device), origins(device.origins.size()) {
    // Some libraries leave the CPU flushing subnormals.
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
    each_buffer(&Region::commit);
  }
  ~LaunchScope() {
    each_buffer(&Region::commit);
    std::fesetenv(&environment);
  }

  void roll_back() {
    each_buffer(&Region::roll_back);
    device.truncate_origins(origins);
  }

 private:
  void each_buffer(void (Region::*action)()) {
    for (const auto& buffer : device.buffers)
      if (buffer) (*buffer.*action)();
  }

  Device& device;
  std::size_t origins;
  std::fenv_t environment;
};

// Races do not explain these, or replaying them would take as long again.
bool is_final(const std::optional<Finding>& finding) {
  return finding && (finding->kind == "barrier-divergence" || finding->kind == "race");
}

}  // namespace

std::optional<Finding> execute(Device& device, const Program& program, const Launch& launch) {
  LaunchScope scope(device);
  Inquiry inquiry;
  const auto pass = [&](Pass which) { return Run(device, program, launch, inquiry, which).go(); };

  std::optional<Finding> finding = pass(Pass::kFilter);
  if (inquiry.suspects.empty() || inquiry.timed_out || is_final(finding)) return finding;

  // A racy kernel has racy reads without number, and the first few nearly always convict it.
  for (inquiry.batch = 1 << 14;; inquiry.skip += inquiry.batch, inquiry.batch *= 8) {
    scope.roll_back();
    inquiry.racy_reads.clear();
    finding = pass(Pass::kJudge);
    if (is_final(finding) || inquiry.racy_reads.empty()) return finding;

    scope.roll_back();
    std::stable_sort(inquiry.racy_reads.begin(), inquiry.racy_reads.end(),
                     [](const auto& a, const auto& b) { return a.other.serial < b.other.serial; });
    finding = pass(Pass::kFollow);
    if (is_final(finding) || inquiry.racy_reads.size() < inquiry.batch) return finding;
  }
}

}  // namespace pk
