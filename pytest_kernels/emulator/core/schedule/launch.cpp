#include "schedule/launch.h"

#include <algorithm>
#include <cfenv>

#include "schedule/parallel.h"
#include "schedule/run.h"
#include "schedule/trial.h"

namespace pk {
namespace {

// Sets up the floating-point environment and page backups for a launch, and cleans up on any exit.
class LaunchScope {
 public:
  explicit LaunchScope(Device& device) : device(device), origins(device.origins.size()) {
    // Some libraries leave the CPU in flush-to-zero mode.
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
  }
  ~LaunchScope() {
    device.commit();
    std::fesetenv(&environment);
  }

  void roll_back() {
    for (const auto& buffer : device.touched) buffer->roll_back();
    device.origins.truncate(origins);
  }

 private:
  Device& device;
  u32 origins;
  std::fenv_t environment;
};

// Whether a finding is reported as it is. Any other finding may be the effect of a race, so the
// race passes run first.
bool is_final(const std::optional<Finding>& finding) {
  return finding && (finding->kind == "barrier-divergence" || finding->kind == "race");
}

// Runs the launch on one schedule, with as many passes as race detection needs.
std::optional<Finding> inquire(LaunchScope& scope, Device& device, const Program& program,
                               const Launch& launch, Inquiry& inquiry) {
  const auto pass = [&](Pass which) { return Run(device, program, launch, inquiry, which).go(); };

  std::optional<Finding> finding = pass(Pass::kFilter);
  if (inquiry.suspects.empty() || inquiry.timed_out || is_final(finding)) return finding;

  // Racy reads are tracked in batches: there may be very many, and the first few nearly always
  // confirm the race.
  for (inquiry.batch = 1 << 14;;) {
    scope.roll_back();
    inquiry.racy_reads.clear();
    finding = pass(Pass::kJudge);
    if (is_final(finding) || inquiry.racy_reads.empty()) return finding;

    scope.roll_back();
    std::stable_sort(inquiry.racy_reads.begin(), inquiry.racy_reads.end(),
                     [](const auto& a, const auto& b) { return a.other.serial < b.other.serial; });
    finding = pass(Pass::kFollow);
    if (is_final(finding)) return finding;
    if (auto race = inquiry.verdicts.race(false)) return race;
    if (inquiry.racy_reads.size() < inquiry.batch) return finding;
    inquiry.skip += inquiry.batch;
    inquiry.batch *= 8;
  }
}

std::optional<Finding> run_schedules(LaunchScope& scope, Device& device, const Program& program,
                                     const Launch& launch) {
  std::optional<Finding> finding;
  if (run_in_parallel(device, program, launch, finding)) return finding;

  Verdicts verdicts;
  Inquiry in_order(verdicts);
  in_order.most_ticks = launch.most_ticks;
  finding = inquire(scope, device, program, launch, in_order);
  if (finding || in_order.timed_out || !in_order.depends_on_schedule) return finding;

  // A wave that runs late acquires more releases than it waited for, which can hide a race. A
  // second, interleaved schedule exposes those.
  Inquiry interleaved(verdicts);
  interleaved.schedule = Schedule::kInterleaved;
  // A block may wait for an earlier one only because that has started, as it has on a GPU.
  interleaved.starts_from_last_block = !in_order.may_wait;
  interleaved.most_ticks = 16 * in_order.ticks + (1 << 20);
  scope.roll_back();
  finding = inquire(scope, device, program, launch, interleaved);
  // Strict interleaving can livelock a correct kernel, so a timeout here is not a finding.
  if (finding && !interleaved.timed_out) return finding;
  if (auto race = verdicts.race(true)) return race;

  // Run the first schedule again for the outputs, because interleaved blocks stay in step and can
  // get the right result despite a missing wait.
  scope.roll_back();
  in_order.racy_reads.clear();
  return Run(device, program, launch, in_order, Pass::kFollow).go();
}

}  // namespace

void Launch::start_pass(Device& device, bool is_first) const {
  heap->undo(device);
  if (observer) observer->start_pass(trial == Trial::kReal && is_first);
}

std::optional<Finding> execute(Device& device, const Program& program, const Launch& launch) {
  return execute(device, program, launch, nullptr);
}

std::optional<Finding> execute(Device& device, const Program& program, const Launch& launch,
                               const Keeps& keeps) {
  LaunchScope scope(device);
  if (launch.trial != Trial::kReal) return try_out(device, program, launch);
  std::optional<Finding> finding = run_schedules(scope, device, program, launch);
  if (keeps && !keeps(finding)) scope.roll_back();
  return finding;
}

}  // namespace pk
