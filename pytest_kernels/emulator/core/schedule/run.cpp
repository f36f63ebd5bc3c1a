#include "schedule/run.h"

#include <algorithm>
#include <ctime>

namespace pk {
namespace {

constexpr u64 kCheckInterval = 1024;

double cpu_seconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return double(now.tv_sec) + 1e-9 * double(now.tv_nsec);
}

bool is_stuck(const Block& block) {
  bool spins_alone = false, all_wait_or_spin = true, all_spin_together = true;
  for (const auto& wave : block.waves) {
    if (wave->status == Wave::kDone) continue;
    spins_alone |= wave->spin.cycle == Wave::kAlone;
    all_wait_or_spin &= wave->spin.cycle == Wave::kAlone || wave->status == Wave::kAtBarrier;
    all_spin_together &= wave->spin.cycle == Wave::kThroughBarriers;
  }
  return (spins_alone && all_wait_or_spin) || all_spin_together;
}

bool awaits(const Block& block) {
  return std::any_of(block.waves.begin(), block.waves.end(),
                     [](const auto& wave) { return wave->spin.awaits; });
}

}  // namespace

Run::Run(Device& device, const Program& program, const Launch& launch, Inquiry& inquiry, Pass pass,
         Worker* worker)
    : device(device),
      program(program),
      launch(launch),
      inquiry(inquiry),
      pass(pass),
      worker(worker),
      counters(pass != Pass::kFilter || inquiry.schedule != Schedule::kInOrder || !launch.counters
                   ? nullptr
               : worker ? &*worker->counters
                        : launch.counters),
      observer(launch.observer),
      origins(worker ? worker->origins : device.origins),
      is_plain(pass == Pass::kFilter || (pass == Pass::kFollow && inquiry.racy_reads.empty())),
      synchronisation(pass == Pass::kJudge, program.lockstep),
      on_conflict([this](const Conflict& conflict) { record(conflict); }),
      end_block(launch.blocks()),
      // A worker checks early at first, which is when it starts the others.
      next_check(worker ? 16 : kCheckInterval),
      started(cpu_seconds()),
      signals_checked(started) {}

std::optional<Finding> Run::go() {
  launch.on_pass();
  launch.start_pass(device, pass == Pass::kFilter && inquiry.schedule == Schedule::kInOrder);
  if (counters) counters->restart(program);
  try {
    schedule();
  } catch (const Stop&) {
  }
  if (pass == Pass::kFilter) inquiry.ticks = ticks;
  if (launch.ticks && pass == Pass::kFilter && inquiry.schedule == Schedule::kInOrder)
    *launch.ticks = ticks;
  inquiry.depends_on_schedule |= synchronisation[kStrict].depends_on_schedule;
  return finding;
}

void Run::run_alone(u32 block) {
  next_block = block, end_block = block + 1;
  ticks_before_block = ticks;
  schedule();
  check_block_is_simple();
}

// A block that runs this long may be waiting for another, in a way that no claim shows.
void Run::check_block_is_simple() const {
  constexpr u64 kMostTicks = 1 << 22;
  if (ticks - ticks_before_block > kMostTicks || !inquiry.suspects.empty() ||
      synchronisation[kStrict].depends_on_schedule)
    require_order();
}

Region* Run::search(u64 address) {
  if (!worker) return device.find(address);
  Region* const buffer = worker->team.find(address);
  if (buffer && buffer->unchecked) require_order();
  return buffer;
}

void Run::schedule() {
  for (int idle_rounds = 0; next_block < end_block || !resident.empty();) {
    const u64 before = progress;
    const u32 room = launch.resident_blocks - u32(resident.size());
    for (u32 n = std::min({blocks_to_start(idle_rounds), room, end_block - next_block}); n--;)
      start_block();
    if (inquiry.schedule == Schedule::kInterleaved)
      interleave();
    else
      for (auto& block : resident) take_turn(block);
    resident.erase(std::remove(resident.begin(), resident.end(), nullptr), resident.end());

    idle_rounds = progress == before ? idle_rounds + 1 : 0;
    if (!idle_rounds || !is_deadlocked(idle_rounds == 1)) continue;
    require_order();
    if (!launch.observer || !launch.observer->resume()) report_hang();
    idle_rounds = 0;
    ++progress;
  }
}

// Each signal gives the waiting blocks a turn, which is slow with many blocks. The interleaved
// schedule therefore starts a small group, and adds to it only when it is idle or runs for long.
u32 Run::blocks_to_start(bool is_idle) {
  constexpr u32 kGroup = 8, kPatience = 64;
  if (inquiry.schedule == Schedule::kInOrder) return 1;
  if (!resident.empty()) return is_idle || ++rounds_since_start >= kPatience;
  const u32 left = launch.blocks() - next_block;
  return left < 2 * kGroup ? left : kGroup;  // so that the last block does not run alone
}

void Run::start_block() {
  if (spare.empty()) spare.push_back(std::make_unique<Block>(*this));
  resident.push_back(std::move(spare.back()));
  spare.pop_back();
  const u32 nth = next_block++;
  resident.back()->start(*this, inquiry.starts_from_last_block ? launch.blocks() - 1 - nth : nth);
  rounds_since_start = 0;
  ++progress;
}

void Run::take_turn(std::unique_ptr<Block>& block) {
  if (block && advance(*block)) spare.push_back(std::move(block));
}

// Gives each block a turn, last block first. Waiting blocks run right after each signal, so that
// they see it before the next one and acquire no more than they must.
void Run::interleave() {
  constexpr int kMostWoken = 16;
  for (std::size_t n = 0; n < resident.size(); ++n) {
    auto& block = resident[inquiry.starts_from_last_block ? n : resident.size() - 1 - n];
    signalled = false;
    take_turn(block);
    if (!signalled) continue;
    int woken = 0;
    for (auto other = resident.begin(); other != resident.end() && woken < kMostWoken; ++other)
      if (*other && *other != block && awaits(**other)) ++woken, take_turn(*other);
  }
}

void Run::synchronised(Wave& wave, bool polls, bool writes) {
  // What machine code has released differs between the passes, and the schedule must not.
  const bool signals = writes && (program.sets_exec || wave.has_released(wave.active));
  if (inquiry.schedule == Schedule::kInOrder || !(polls || signals)) return;
  signalled |= signals;
  wave.spin.awaits = polls;
  // It need not yield at the back edge as well, except to its own lanes.
  wave.spin.polled &= wave.is_apart();
  wave.pause();
}

// Runs a block until it yields or ends. Returns whether it has ended.
bool Run::advance(Block& block) {
  const std::size_t count = block.waves.size();
  while (true) {
    const u64 barriers = block.barriers;
    bool yielded = false, waiting = false;
    for (std::size_t n = 0; n < count; ++n) {
      Wave& wave = *block.waves[inquiry.schedule == Schedule::kInOrder ? n : count - 1 - n];
      if (wave.status == Wave::kReady) advance(wave);
      yielded |= wave.status == Wave::kReady;
      waiting |= wave.status == Wave::kAtBarrier;
    }
    if (yielded || !waiting) return !yielded;
    if (program.lockstep)
      release_barrier(block);
    else if (block.barriers == barriers)  // or else a named barrier has released some waves
      release_named_barrier(*this, block);
  }
}

void Run::advance(Wave& wave) {
  try {
    wave.pc = wave.resume;
    wave.spin.awaits = false;
    tick(wave, *wave.pc);
    while (counters && wave.pc) {
      const Instr& instr = *wave.pc++;
      counters->execute(wave, instr);
      instr.run(wave, instr);
    }
    while (wave.pc) {
      const Instr& instr = *wave.pc++;
      instr.run(wave, instr);
    }
  } catch (const Stop&) {
    // A value may be undefined only because its writer has not run yet. Stop just this wave, so
    // that the writer runs and the race is found.
    if (stopped || finding->kind != "uninitialized") throw;
    wave.status = Wave::kDone;
  }
  if (wave.status == Wave::kDone) ++progress;
}

void Run::release_barrier(Block& block) {
  const Wave* first = nullptr;
  for (const auto& wave : block.waves) {
    if (wave->status == Wave::kDone) continue;
    wave->status = Wave::kReady;
    if (!wave->barrier.identity) continue;
    if (!first) first = wave.get();
    if (wave->barrier.identity != first->barrier.identity)
      report({"barrier-divergence",
              "waves",
              {{"waits", first->barrier.place}, {"waits", wave->barrier.place}}});
  }
  synchronisation.barrier(block.orders);
  ++block.barriers;
}

// While memory does not change, waves record their states at back edges. If all of
// them repeat a state, none can finish.
bool Run::is_deadlocked(bool restart) {
  constexpr int kProbesPerRound = 64;
  for (const auto& block : resident) {
    for (const auto& wave : block->waves) {
      wave->spin.probes = kProbesPerRound;
      if (!restart) continue;
      wave->spin.cycle = Wave::kNoCycle;
      wave->spin.states.clear();
      wave->spin.repeating = 0;
    }
  }
  return std::all_of(resident.begin(), resident.end(),
                     [](auto& block) { return is_stuck(*block); });
}

void Run::report_hang() {
  constexpr std::size_t kMostEvents = 4;
  Finding hang{"hang", "deadlock", {}, {}, launch.blocks() - next_block};
  const auto add = [&, &events = hang.events](const Event& event) {
    const auto same_site = [&](const Event& e) { return e.place.site == event.place.site; };
    if (events.size() < kMostEvents && std::none_of(events.begin(), events.end(), same_site))
      events.push_back(event);
  };
  for (const auto& block : resident) {
    for (const auto& wave : block->waves) {
      if (wave->status == Wave::kDone) continue;
      add(wave->spin.cycle ? Event{"spins", wave->spin.place}
                           : Event{"waits", wave->barrier.place});
      for (const Parked& lanes : wave->parked)
        if (lanes.state == Parked::kWaits) add({"waits", wave->place(lanes)});
    }
  }
  report(hang);
  throw Stop{};
}

void Run::check_time(const Place& place) {
  constexpr double kSignalInterval = 0.02, kSampleSeconds = 0.25;
  next_check = ticks + std::min(ticks, kCheckInterval);
  const double now = cpu_seconds();
  if (worker && worker->team.halted() != Halt::kNone) throw Halted{};
  if (worker) check_block_is_simple(), worker->on_tick();
  const i64 finished = worker ? worker->team.finished.load() : next_block - i64(resident.size());
  if (now - signals_checked > kSignalInterval && !(worker && worker->member)) {
    signals_checked = now;
    worker ? worker->team.show_progress() : launch.on_progress(u32(finished));
  }
  double needed = now - started;
  if (launch.predicts_timeout && finished && needed > kSampleSeconds)
    needed *= double(launch.blocks()) / double(finished);
  // Only the first pass has a time limit, because a replay ends where that pass did.
  if (pass != Pass::kFilter || (needed < launch.timeout && ticks < inquiry.most_ticks)) return;
  inquiry.timed_out = stopped = true;
  const Finding timeout{"not-emulated", "timeout", {{"runs", place}}, {}, finished};
  if (worker) worker->timeout = timeout, worker->team.stop(Halt::kTimeout);
  if (inquiry.schedule == Schedule::kInOrder) report(timeout);
  throw Stop{};
}

bool Run::is_waived(const Finding& candidate) {
  // The notes of one site can be of several kinds.
  const i64 note = candidate.kind == "note" ? candidate.amount : 0;
  const auto [entry, is_new] =
      inquiry.waived.try_emplace({candidate.kind, note, candidate.events.front().place.site,
                                  candidate.events.back().place.site});
  if (is_new) entry->second = launch.is_waived(candidate);
  return entry->second;
}

void Run::report(const Finding& candidate) {
  require_order();
  if (is_waived(candidate)) return;
  if (!finding) finding = candidate;
  throw Stop{};
}

void Run::report_undefined(u32 origin, const Event& use) {
  if (origin & kRacy) {
    const Conflict& conflict = inquiry.racy_reads[origin & ~(kRacy | kCertain)];
    if (origin & kCertain) return report(conflict.finding());
    inquiry.depends_on_schedule = true;
    return inquiry.verdicts.note_use(conflict, use.role);
  }
  Finding undefined{"uninitialized", "use", {use}};
  origins.trace(origin, undefined);
  report(undefined);
}

void Run::record(const Conflict& conflict) {
  const Finding race = conflict.finding();
  if (is_waived(race)) return;
  if (conflict.other.kind != Touch::kRead && !conflict.is_tentative()) {
    if (!finding) report(race);
    return;
  }
  if (racy_reads_seen++ < inquiry.skip) return;
  inquiry.verdicts.note_conflict(conflict);
  inquiry.racy_reads.push_back(conflict);
  if (inquiry.racy_reads.size() < inquiry.batch) return;
  stopped = true;
  throw Stop{};
}

}  // namespace pk
