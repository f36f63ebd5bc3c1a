#include "schedule/team.h"

#include <algorithm>

namespace pk {

Team::Blocks Team::take(u32 member, u32 count, std::vector<Updates> postponed) {
  constexpr std::size_t kMostUnapplied = 1 << 15;
  if (!postponed.empty())
    await(member, [&] { return unapplied < kMostUnapplied || running[member] == first_running(); });
  std::unique_lock lock(mutex);
  unapplied += postponed.size();
  if (!postponed.empty()) ended.emplace(running[member], std::move(postponed));
  running[member] = kIdle;
  apply_ended(lock);
  // The last ranges are short, so that the members end together.
  const u32 left = halted() == Halt::kNone ? launch.blocks() - next_block : 0;
  count = std::min({count, left, left / u32(2 * running.size()) + 1});
  running[member] = count ? next_block : kIdle;
  next_block += count;
  changed.notify_all();
  return {next_block - count, next_block};
}

// One member at a time makes the updates whose turn has come.
void Team::apply_ended(std::unique_lock<std::mutex>& lock) {
  if (is_applying) return;
  for (; !ended.empty() && ended.begin()->first < first_running(); is_applying = false) {
    const std::vector<Updates> all = std::move(ended.extract(ended.begin()).mapped());
    is_applying = true;
    lock.unlock();
    for (const Updates& updates : all) updates.apply();
    lock.lock();
    unapplied -= all.size();
  }
}

template <class F> void Team::await(u32 member, F is_over) {
  constexpr std::chrono::milliseconds kProgressInterval{20};
  const auto can_go_on = [&] { return is_over() || halted() != Halt::kNone; };
  for (std::unique_lock lock(mutex); !changed.wait_for(lock, kProgressInterval, can_go_on);) {
    lock.unlock();
    if (!member) show_progress();
    lock.lock();
  }
  if (halted() != Halt::kNone) throw Halted{};
}

void Team::await_turn(u32 member) {
  await(member, [&] {
    return running[member] == first_running() && !is_applying &&
           (ended.empty() || ended.begin()->first > running[member]);
  });
}

// An idle member's turn comes when all are idle.
void Team::await_others() { await_turn(0); }

// A pass that ends before its first report is not shown, so that the next is not called a replay.
void Team::show_progress() {
  if (!std::exchange(is_shown, true)) launch.on_pass();
  launch.on_progress(finished);
}

void Team::halt(Halt why) {
  const std::lock_guard lock(mutex);
  reason = std::max(halted(), why);
  changed.notify_all();
}

Region* Team::find(u64 address) {
  const std::lock_guard lock(mutex);
  return device.find(address);
}

void Team::use(Region& region, Sharing::Use wanted, u32 cell_shift) {
  std::unique_lock lock(mutex);
  Sharing& sharing = region.sharing;
  const Sharing::Use use = sharing.use;
  if (wanted == Sharing::kRead && (use == Sharing::kClaimed || records.are_needed(region)))
    wanted = Sharing::kClaimed;
  if (use == wanted) return;
  if (use == Sharing::kUnused) {
    if (wanted == Sharing::kClaimed)
      sharing.claims = Plane<u64>((region.size >> cell_shift) / 32 + 1);
    return sharing.use.store(wanted, std::memory_order_release);
  }
  lock.unlock();
  if (use == Sharing::kRead && wanted == Sharing::kClaimed) restart_for(region);
  stop(Halt::kNeedsOrder);
}

bool Team::records_reads(const Region& region) {
  const std::lock_guard lock(mutex);
  return records.are_needed(region);
}

void Team::restart_for(const Region& region) {
  {
    const std::lock_guard lock(mutex);
    records.regions.insert({region.space, region.label});
  }
  stop(Halt::kRestart);
}

}  // namespace pk
