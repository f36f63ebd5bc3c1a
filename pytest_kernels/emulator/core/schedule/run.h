// One pass over a launch: schedules its blocks and waves, the same way every time.
#pragma once

#include <map>
#include <unordered_set>

#include "races/race_filter.h"
#include "schedule/launch.h"
#include "schedule/wave.h"
#include "schedule/worker.h"

namespace pk {

// The number of back edges that a wave may take before it yields to other waves.
constexpr int kSliceBudget = 1 << 16;

// The passes of race detection: flag suspect cells (RaceFilter), check their accesses (RaceJudge),
// and track racy reads to see whether their values are used.
enum class Pass { kFilter, kJudge, kFollow };

enum class Schedule {
  kInOrder,     // a block runs until it ends or spins
  kInterleaved  // later blocks and waves go first, and take turns at every poll and signal
};

// The state that the passes of one schedule share.
struct Inquiry {
  explicit Inquiry(Verdicts& verdicts) : verdicts(verdicts) {}

  Verdicts& verdicts;  // both schedules add to it
  Schedule schedule = Schedule::kInOrder;
  u64 ticks = 0, most_ticks = ~u64{0};  // the first pass's ticks, and their limit
  bool depends_on_schedule = false;
  bool may_wait = false;  // whether a read ran that may be a poll
  bool starts_from_last_block = false;
  Suspects suspects;
  std::unordered_set<u32> suspect_blocks;  // those with a suspect cell in LDS
  std::vector<Conflict> racy_reads;        // at most `batch`, after the first `skip`
  std::size_t skip = 0, batch = 0;
  std::map<std::tuple<std::string, i64, u32, u32>, bool> waived;
  bool timed_out = false;
};

class Run {
 public:
  Run(Device& device, const Program& program, const Launch& launch, Inquiry& inquiry, Pass pass,
      Worker* worker = nullptr);
  std::optional<Finding> go();
  // A worker calls this for each of its blocks, in place of `go`.
  void run_alone(u32 block);
  // Ends a parallel pass, because what comes next needs the blocks to run in order.
  void require_order() const {
    if (worker) worker->team.stop(Halt::kNeedsOrder);
  }

  // The buffer that holds `address`, or that it strayed from, or else null.
  Region* find_buffer(u64 address) {
    Region*& last = last_found_near(address);
    return last && address - last->base < last->size ? last : last = search(address);
  }
  Region*& last_found_near(u64 address) {
    return last_found[(address >> AddressSpace::kZoneShift) % last_found.size()];
  }
  void forget_freed_buffers() { last_found.fill(nullptr); }

  // Returns only if the finding is waived.
  void report(const Finding& finding);
  void report_undefined(u32 origin, const Event& use);
  // Called after an atomic or volatile access to memory that waves share. It may pause the wave.
  void synchronised(Wave& wave, bool polls, bool writes);
  void tick(const Wave& wave, const Instr& instr) {
    if (++ticks >= next_check) check_time(wave.place(instr, first_lane(wave.active)));
  }
  // An entry is null if its block has just ended.
  const std::vector<std::unique_ptr<Block>>& resident_blocks() const { return resident; }

  Device& device;
  const Program& program;
  const Launch& launch;
  Inquiry& inquiry;
  const Pass pass;
  Worker* const worker;      // null unless the pass is parallel
  Counters* const counters;  // null in every replay
  Observer* const observer;
  Origins& origins;
  // Whether the pass neither judges accesses nor follows racy reads.
  const bool is_plain;
  Synchronisation synchronisation;
  Histories histories;
  const RaceJudge::Found on_conflict;
  u64 accesses = 0;
  std::size_t next_racy_read = 0;
  u64 progress = 0;  // grows whenever anything happens that a spinning wave could wait for
  u64 clock = 0;
  bool has_copies = false;  // whether any `cp.async` has run
  Slot aside[2];            // holds a result until its active lanes are copied

 private:
  struct Stop {};

  Region* search(u64 address);
  void schedule();
  u32 blocks_to_start(bool is_idle);
  void start_block();
  void take_turn(std::unique_ptr<Block>& block);
  void interleave();
  bool advance(Block& block);
  void advance(Wave& wave);
  void release_barrier(Block& block);
  bool is_deadlocked(bool restart);
  void report_hang();
  void check_block_is_simple() const;
  void check_time(const Place& place);
  bool is_waived(const Finding& finding);
  void record(const Conflict& conflict);

  std::vector<std::unique_ptr<Block>> resident, spare;
  std::array<Region*, 128> last_found{};
  u32 next_block = 0, end_block, rounds_since_start = 0;
  bool signalled = false;
  std::optional<Finding> finding;
  bool stopped = false;
  std::size_t racy_reads_seen = 0;
  u64 ticks = 0, ticks_before_block = 0, next_check;
  double started, signals_checked;
};

}  // namespace pk
