// Finds missing waits in machine code. isa/waits/ emits these operations only where some path might
// lack a wait, and they decide for the path that runs.
#include "memory/scoreboard.h"

#include "ops/access.h"
#include "ops/footprints.h"

namespace pk {
namespace {

// A wave stalls before a counter overflows, so no more than this is in flight.
constexpr u32 kMostInFlight[] = {63, 15};
constexpr u32 kFirstVgpr = 256;
// A FLAT instruction joins the queue that each lane's address belongs to.
constexpr i64 kFlat = Queue::kTypes;

Scoreboard& scoreboard_of(Wave& wave) {
  if (!wave.scoreboard) wave.scoreboard = std::make_unique<Scoreboard>();
  return *wave.scoreboard;
}

Place in_lane(Place place, int lane) { return place.thread += lane, place; }

Shortfall shortfall_of(const Scoreboard& board, int type, const Issued& instruction) {
  const Queue& queue = board.queues[type];
  const auto later = [&](u64 issued) {
    return type == Queue::kScalar ? 0 : u32(issued - instruction.ticket);
  };
  const auto& wait = queue.last_wait;
  if (wait.issued < instruction.ticket) return {later(queue.issued), {}, 0, 0};
  return {later(queue.issued), wait.place, wait.count, later(wait.issued)};
}

// machine/wait_messages.py unpacks the amount. `later` holds the events after any weak wait.
[[gnu::cold]] void report(Wave& wave, int type, Event first, int lane, const Shortfall& shortfall,
                          std::initializer_list<Event> later, std::optional<Spot> spot, u32 note) {
  constexpr const char* kCauses[] = {"vector", "lds", "scalar"};
  std::vector<Event> events{{first.role, in_lane(first.place, lane)}};
  if (shortfall.wait) events.push_back({"wait", in_lane(*shortfall.wait, lane)});
  events.insert(events.end(), later);
  const i64 counts = shortfall.enough | shortfall.count << 8 | shortfall.needed << 16;
  wave.run.report({"missing-wait", kCauses[type], events, spot, i64(note) << 32 | counts});
}

// `lanes_using` gives the lanes in which the instruction uses a result, and how it does.
template <class F> void require_results(Wave& wave, const Instr& instr, int type, F lanes_using) {
  const Scoreboard& board = scoreboard_of(wave);
  const auto& results = board.queues[type].results;
  // A wait that covers the newest one covers them all.
  for (auto load = results.rbegin(); load != results.rend(); ++load) {
    const auto [lanes, role] = lanes_using(*load);
    if (!(lanes & load->lanes)) continue;
    const int lane = first_lane(lanes & load->lanes);
    report(wave, type, {"load", load->place}, lane, shortfall_of(board, type, *load),
           {{role, wave.place(instr, lane)}}, {}, load->note);
  }
}

void join_queue(Wave& wave, const Instr& instr, int type, Mask lanes) {
  const u32 first = u32(instr.imms[1]), count = u32(instr.imms[2]);
  for (int other = 0; count && other < Queue::kTypes; ++other) {
    if (other == type && type != Queue::kScalar) continue;
    require_results(wave, instr, other, [&](const PendingResult& load) {
      const bool overlaps = first < load.first + load.count && load.first < first + count;
      return std::pair{overlaps ? lanes : 0, "overwrite"};
    });
  }
  Queue& queue = scoreboard_of(wave).queues[type];
  ++queue.issued;
  if (type != Queue::kScalar) queue.complete_all_but(kMostInFlight[type]);
  if (!count) return;
  const Place place = wave.place(instr, 0);
  queue.results.push_back({{queue.issued, place}, first, count, lanes, u32(instr.imms[3])});
  // Only a loop whose finding is waived has more scalar loads in flight than there are registers.
  if (queue.results.size() > kFirstVgpr) queue.results.pop_front();
}

// Counts an instruction in queue `imm`, even if no lane is enabled. `imms` then holds the first
// register of its result, their count, and their name. For FLAT, `a` is the address's high half.
void enqueue(Wave& wave, const Instr& instr) {
  if (instr.imm != kFlat)
    return join_queue(wave, instr, int(instr.imm),
                      instr.imm == Queue::kScalar ? kAllLanes : wave.exec);
  const u32* const high = wave.registers.value(instr.a);
  const Mask in_lds =
      wave.exec & lanes_where(kLanes, [=](int lane) { return high[lane] == kLdsAperture; });
  if (in_lds) join_queue(wave, instr, Queue::kLds, in_lds);
  if (!in_lds || in_lds != wave.exec) join_queue(wave, instr, Queue::kVector, wave.exec & ~in_lds);
}

// `imms` holds the counts of vmcnt and lgkmcnt. An instruction is complete if at least that many
// later ones of its own type are counted, since they would all be in flight with it.
void await_counts(Wave& wave, const Instr& instr) {
  for (int type = 0; type < Queue::kTypes; ++type) {
    const bool is_lgkm = type != Queue::kVector;
    const u32 count = u32(instr.imms[is_lgkm]);
    if (count == kMostInFlight[is_lgkm]) continue;
    Queue& queue = scoreboard_of(wave).queues[type];
    if (type != Queue::kScalar || !count) queue.complete_all_but(count);
    queue.last_wait = {wave.place(instr, 0), count, queue.issued};
  }
}

// Requires that no load is in flight to the registers that follow `imm`. Each has a flag if it is
// written, or if `b` is added to it. `imm` says which lanes are used: the enabled ones, all, or
// `a`.
void require_registers(Wave& wave, const Instr& instr) {
  constexpr i64 kWritten = 1 << 16, kIndexed = 1 << 17;
  const Mask choices[] = {wave.exec, kAllLanes,
                          lane_bit(wave.registers.value(instr.a)[0] % kLanes)};
  const u32 index = wave.registers.value(instr.b)[0];
  for (int type = 0; type < Queue::kTypes; ++type) {
    require_results(wave, instr, type, [&](const PendingResult& load) {
      for (auto use = instr.imms.begin() + 1; use != instr.imms.end(); ++use) {
        const u32 reg = u16(*use) + (*use & kIndexed ? index : 0);
        if (reg - load.first >= load.count) continue;
        if (!(*use & kWritten)) return std::pair{choices[instr.imm], "use"};
        return std::pair{reg < kFirstVgpr ? kAllLanes : choices[instr.imm], "overwrite"};
      }
      return std::pair{Mask{0}, ""};
    });
  }
}

bool conflict(const PendingAccess& a, const PendingAccess& b) {
  const bool commute = a.kind == PendingAccess::kRead || a.kind == PendingAccess::kUpdate;
  return !(commute && a.kind == b.kind) &&
         a.bytes.may_overlap(b.bytes.lowest, b.bytes.highest + b.bytes.size);
}

// Reports `access` if it touches the bytes of `earlier`, whose `role` is null in the same wave.
void require_apart(Wave& wave, const PendingAccess& access, const Exposed& earlier) {
  constexpr const char* kRoles[] = {"read", "write", "atomic", "load"};
  const Footprint& bytes = earlier.access.bytes;
  for (Mask left = bytes.lanes; left; left &= left - 1) {
    const int lane = first_lane(left);
    const u64 first = bytes.addresses[lane];
    const Mask lanes = access.bytes.lanes_in(first, first + bytes.size);
    if (!lanes) continue;
    const u64 address = std::max(first, access.bytes.addresses[first_lane(lanes)]);
    const auto [region, base] = find_region<Space::kGlobal>(wave, address);
    if (!region) continue;
    const Event issue{kRoles[earlier.access.kind], earlier.access.place};
    const Event use{kRoles[access.kind], in_lane(access.place, first_lane(lanes))};
    const Spot spot = region->spot(address - base);
    if (!earlier.role)
      return report(wave, earlier.type, issue, lane, earlier.shortfall, {use}, spot, 0);
    const Event passed{earlier.role, in_lane(earlier.at, lane)};
    return report(wave, earlier.type, issue, lane, earlier.shortfall, {passed, use}, spot, 0);
  }
}

// At a barrier, or at a write that may signal to other waves. LDS instructions stay in order with a
// signal, so only loads to LDS matter there.
void expose(Wave& wave, const Instr& instr, bool is_signal) {
  const auto matters = [=](const PendingAccess& access) {
    return !is_signal || access.kind == PendingAccess::kLoadToLds;
  };
  Scoreboard& board = scoreboard_of(wave);
  const u64 barriers = wave.block.barriers + !is_signal;
  Exposure& exposure = board.exposures[barriers % 2];
  auto& all = exposure.all;
  if (std::exchange(exposure.barriers, barriers) != barriers) all.clear();
  const auto is_replaced = [&](const Exposed& each) { return matters(each.access); };
  all.erase(std::remove_if(all.begin(), all.end(), is_replaced), all.end());
  for (const Queue::Type type : {Queue::kVector, Queue::kLds}) {
    const auto& accesses = board.queues[type].accesses;
    for (auto access = accesses.rbegin(); access != accesses.rend(); ++access)
      if (matters(*access))
        all.push_back({*access, type, shortfall_of(board, type, *access),
                       is_signal ? "signal" : "barrier", wave.place(instr, 0)});
  }
}

void expose_accesses(Wave& wave, const Instr& instr) { expose(wave, instr, instr.imm); }

// How an access reaches memory, in the order of isa/waits/counters.py. The vector accesses of a
// block's waves stay in order with each other, unless the block is split among compute units.
enum class Route { kLds, kSplit, kVector, kScalar };

// A wave's accesses stay in order only within a queue.
void require_own_complete(Wave& wave, const PendingAccess& access, Queue::Type own) {
  const Scoreboard& board = scoreboard_of(wave);
  for (const Queue::Type type : {Queue::kVector, Queue::kLds, Queue::kScalar}) {
    if (type == own) continue;
    // A wait that covers the newest one covers them all.
    const auto& accesses = board.queues[type].accesses;
    for (auto earlier = accesses.rbegin(); earlier != accesses.rend(); ++earlier)
      if (conflict(*earlier, access))
        require_apart(wave, access, {*earlier, type, shortfall_of(board, type, *earlier), {}, {}});
  }
}

void require_others_complete(Wave& wave, const PendingAccess& access) {
  const u64 barriers = wave.block.barriers;
  for (const auto& other : wave.block.waves) {
    if (other.get() == &wave || !other->scoreboard) continue;
    const Exposure& exposure = other->scoreboard->exposures[barriers % 2];
    if (exposure.barriers != barriers) continue;
    for (const Exposed& earlier : exposure.all)
      if (conflict(earlier.access, access)) require_apart(wave, access, earlier);
  }
}

// Follows an access to address `a` under condition `b`. `imms` holds its displacement, size, kind
// and route, and whether it may be in flight at a barrier or at an access of another queue.
void track_access(Wave& wave, const Instr& instr) {
  // No counter limits scalar stores in a way that says which are complete.
  constexpr std::size_t kMostScalarAccesses = 256;
  const auto kind = PendingAccess::Kind(instr.imms[2]);
  const auto route = Route(instr.imms[3]);
  const bool is_lds = route == Route::kLds;
  const Queue::Type type = route == Route::kScalar                       ? Queue::kScalar
                           : is_lds && kind != PendingAccess::kLoadToLds ? Queue::kLds
                                                                         : Queue::kVector;
  Queue& queue = scoreboard_of(wave).queues[type];
  const PendingAccess access{{queue.issued, wave.place(instr, 0)},
                             kind,
                             footprint_in(is_lds ? Space::kLds : Space::kGlobal, wave, instr)};
  if (!access.bytes.lanes) return;
  require_own_complete(wave, access, type);
  if (route != Route::kVector) require_others_complete(wave, access);
  if (instr.imms[4]) queue.accesses.push_back(access);
  if (type == Queue::kScalar && queue.accesses.size() > kMostScalarAccesses)
    queue.accesses.pop_front();
  // A flag's store looks like any other in LDS, but nearly always has one address.
  const bool may_signal = (is_lds || route == Route::kSplit) && kind == PendingAccess::kWrite;
  if (may_signal && access.bytes.lowest == access.bytes.highest) expose(wave, instr, true);
}

void pass_wait_states(Wave& wave, const Instr& instr) {
  scoreboard_of(wave).wait_states += instr.imm;
}

// Notes when the instruction with the mark `imm` ran. Its own wait state is counted later.
void mark_instruction(Wave& wave, const Instr& instr) {
  Scoreboard& board = scoreboard_of(wave);
  if (board.issued_at.size() <= u64(instr.imm)) board.issued_at.resize(instr.imm + 1);
  board.issued_at[instr.imm] = {board.wait_states + 1, wave.place(instr, 0)};
}

// `imms` holds a mark, the wait states that must have passed since it, and a note that says why.
void require_wait_states(Wave& wave, const Instr& instr) {
  const Scoreboard& board = scoreboard_of(wave);
  if (board.issued_at.size() <= u64(instr.imm)) return;
  const auto& [time, place] = board.issued_at[instr.imm];
  const i64 passed = board.wait_states - time, needed = instr.imms[1];
  if (!time || passed >= needed) return;
  const int lane = wave.exec ? first_lane(wave.exec) : 0;
  wave.run.report({"missing-wait",
                   "wait-states",
                   {{"first", in_lane(place, lane)}, {"second", wave.place(instr, lane)}},
                   {},
                   instr.imms[2] << 32 | needed << 8 | passed});
}

}  // namespace

void add_scoreboard_handlers(Handlers& handlers) {
  handlers.insert({{"enqueue", enqueue},
                   {"await_counts", await_counts},
                   {"require_registers", require_registers},
                   {"track_access", track_access},
                   {"expose_accesses", expose_accesses},
                   {"pass_wait_states", pass_wait_states},
                   {"mark_instruction", mark_instruction},
                   {"require_wait_states", require_wait_states}});
}

}  // namespace pk
