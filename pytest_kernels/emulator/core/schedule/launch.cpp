#include "schedule/launch.h"

#include <algorithm>
#include <cfenv>

#include "schedule/run.h"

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

// Runs the launch on one schedule, as often as its verdict takes.
std::optional<Finding> inquire(LaunchScope& scope, Device& device, const Program& program,
                               const Launch& launch, Inquiry& inquiry) {
  const auto pass = [&](Pass which) { return Run(device, program, launch, inquiry, which).go(); };

  std::optional<Finding> finding = pass(Pass::kFilter);
  if (inquiry.suspects.empty() || inquiry.timed_out || is_final(finding)) return finding;

  // A racy kernel has racy reads without number, and the first few nearly always convict it.
  for (inquiry.batch = 1 << 14;;) {
    scope.roll_back();
    inquiry.racy_reads.clear();
    finding = pass(Pass::kJudge);
    if (is_final(finding) || inquiry.racy_reads.empty()) return finding;

    scope.roll_back();
    std::stable_sort(inquiry.racy_reads.begin(), inquiry.racy_reads.end(),
                     [](const auto& a, const auto& b) { return a.other.serial < b.other.serial; });
    const bool trusted_volatile = inquiry.trusts_volatile;
    finding = pass(Pass::kFollow);
    const bool is_last = inquiry.racy_reads.size() < inquiry.batch;
    if (is_final(finding) || (is_last && inquiry.trusts_volatile == trusted_volatile))
      return finding;
    // Volatile reads that were polls, or a whole batch that did no harm, end that suspicion.
    const auto is_volatile = [](const Conflict& conflict) { return conflict.other.is_volatile; };
    const auto& reads = inquiry.racy_reads;
    if (!trusted_volatile && std::any_of(reads.begin(), reads.end(), is_volatile)) {
      inquiry.trusts_volatile = true;
      inquiry.suspects.clear();
      inquiry.skip = 0;
      scope.roll_back();
      return inquire(scope, device, program, launch, inquiry);
    }
    inquiry.skip += inquiry.batch;
    inquiry.batch *= 8;
  }
}

}  // namespace

std::optional<Finding> execute(Device& device, const Program& program, const Launch& launch) {
  LaunchScope scope(device);
  Inquiry in_order;
  std::optional<Finding> finding = inquire(scope, device, program, launch, in_order);
  if (finding || in_order.timed_out || !in_order.depends_on_schedule) return finding;

  // A wave that comes late acquires more than it waited for, which hides races.
  Inquiry interleaved;
  interleaved.schedule = Schedule::kInterleaved;
  interleaved.trusts_volatile = in_order.trusts_volatile;
  interleaved.most_ticks = 16 * in_order.ticks + (1 << 20);
  scope.roll_back();
  finding = inquire(scope, device, program, launch, interleaved);
  // Strict turns can livelock a right kernel, so running out of time here is no finding.
  if (finding && !interleaved.timed_out) return finding;

  // The results are the first schedule's: blocks that keep in step forgive a missing wait.
  scope.roll_back();
  in_order.racy_reads.clear();
  return Run(device, program, launch, in_order, Pass::kFollow).go();
}

}  // namespace pk
