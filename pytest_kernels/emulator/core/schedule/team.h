// What the CPU threads of one parallel pass share: the blocks left to run, and the reason to stop.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "ops/updates.h"
#include "schedule/launch.h"

namespace pk {

// Why a parallel pass ends early. A later one overrides an earlier one.
enum class Halt { kNone, kTimeout, kRestart, kNeedsOrder };

// Thrown to end one thread's part of the pass.
struct Halted {};

// A read needs no record while nothing writes its region. A pass assumes that, and starts again if
// it was wrong. This is what the earlier attempts have shown.
struct ReadRecords {
  bool are_needed(const Region& region) const {
    return for_all || regions.count({region.space, region.label});
  }

  std::set<std::pair<Space, u32>> regions;
  bool for_all = false;
};

class Team {
 public:
  struct Blocks {
    u32 first, end;
  };

  Team(Device& device, const Launch& launch, u32 first_block, u32 members, ReadRecords& records)
      : device(device),
        launch(launch),
        records(records),
        next_block(first_block),
        running(members, kIdle) {}

  // Ends a member's last blocks, and gives it up to `count` more, or none if none is left. The team
  // takes over the updates that those blocks postponed.
  Blocks take(u32 member, u32 count, std::vector<Updates> postponed);
  // Waits until every block before those that the member took has ended, and its updates are made.
  void await_turn(u32 member);
  // Member 0 calls this when it has no blocks left.
  void await_others();
  // Only member 0, which is the launch's own thread, may call this.
  void show_progress();

  void halt(Halt why);
  [[noreturn]] void stop(Halt why) {
    halt(why);
    throw Halted{};
  }
  Halt halted() const { return reason.load(std::memory_order_relaxed); }

  Region* find(u64 address);
  bool records_reads(const Region& region);
  // Ends the pass, because a region whose reads have no record is about to be written.
  [[noreturn]] void restart_for(const Region& region);
  // Notes a use of a writable buffer, and stops the pass if that does not go with its earlier uses.
  void use(Region& region, Sharing::Use wanted, u32 cell_shift);

  Device& device;
  const Launch& launch;
  std::atomic<u32> finished{0};

 private:
  static constexpr u32 kIdle = ~0u;

  u32 first_running() const { return *std::min_element(running.begin(), running.end()); }
  template <class F> void await(u32 member, F is_over);
  void apply_ended(std::unique_lock<std::mutex>& lock);

  ReadRecords& records;
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<Halt> reason{Halt::kNone};
  bool is_shown = false;
  u32 next_block;
  std::vector<u32> running;  // each member's first block, or kIdle
  // The updates of ranges that ended before their turn, by first block, and their number.
  std::map<u32, std::vector<Updates>> ended;
  std::size_t unapplied = 0;
  bool is_applying = false;
};

}  // namespace pk
