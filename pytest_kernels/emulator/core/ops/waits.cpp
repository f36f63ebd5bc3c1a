// Finds uses of a load's result that no `s_waitcnt` separates from the load.
#include "ops/access.h"
#include "ops/footprints.h"

namespace pk {
namespace {

// No counter has more than six bits, so the hardware stalls before it has more in flight.
constexpr u32 kLongestQueue = 64;

// Who made an access, in the order of lower/waits.py.
enum Issuer { kCompiler, kAssembly, kLdsLoad };

void wait(Wave& wave, InFlight::Counter counter, u32 left) {
  wave.in_flight.wait(counter, left, wave.block.barriers);
}

void wait_for(Wave& wave, const LdsLoad& load) {
  wait(wave, InFlight::kVmem, wave.in_flight.queues[InFlight::kVmem].issued_after(load.ticket));
}

u32 take_ticket(Wave& wave, const Instr& instr, InFlight::Counter counter) {
  WaitQueue& queue = wave.in_flight.queues[counter];
  if (queue.size() == kLongestQueue) wait(wave, counter, kLongestQueue - 1);
  return queue.issue(wave.place(instr, first_lane(wave.active)));
}

template <class F> void forget_lds_loads(Wave& wave, F is_settled) {
  auto& loads = wave.in_flight.lds_loads;
  loads.erase(std::remove_if(loads.begin(), loads.end(), is_settled), loads.end());
}

// Counts one instruction in counter `imm` if `a` is true, and gives its ticket or 0.
void issue(Wave& wave, const Instr& instr) {
  const bool counts = wave.registers.value(instr.a)[first_lane(wave.active)];
  const u32 ticket = counts ? take_ticket(wave, instr, InFlight::Counter(instr.imm)) : 0;
  u32* const out = wave.registers.value(instr.d);
  each_lane_unrolled(wave.active, [=](int lane) { out[lane] = ticket; });
  wave.registers.undefined[instr.d] = 0;
}

// Counts a load to the LDS addresses in `a`. `imms` holds a displacement, the stride, the size, and
// whether the compiler knows of the load.
void issue_lds_load(Wave& wave, const Instr& instr) {
  const int lane = first_lane(wave.active);
  const u32 stride = u32(instr.imms[1]);
  const u32 first = wave.registers.value(instr.a)[lane] + u32(instr.imm) - lane * stride;
  const u64 barriers = wave.block.barriers;
  forget_lds_loads(wave, [&](const LdsLoad& old) {
    const bool is_replaced = old.first == first && old.stride == stride &&
                             old.size == instr.imms[2] && old.lanes == wave.active;
    return old.completed_at < barriers || (old.is_complete() && is_replaced);
  });
  const u32 ticket = take_ticket(wave, instr, InFlight::kVmem);
  wave.in_flight.lds_loads.push_back({first, stride, u32(instr.imms[2]), wave.active, ticket,
                                      wave.place(instr, lane), bool(instr.imms[3]), barriers});
}

void wait_count(Wave& wave, const Instr& instr) {
  wait(wave, InFlight::Counter(instr.imm), u32(instr.imms[1]));
}

// A release fence completes the loads that the compiler knows of.
void wait_builtins(Wave& wave, const Instr&) {
  for (const LdsLoad& load : wave.in_flight.lds_loads)
    if (load.is_builtin && !load.is_complete()) wait_for(wave, load);
}

[[gnu::cold]] void report(Wave& wave, const char* cause, Place load, bool is_in_doubt,
                          const Event& use, std::optional<Spot> spot, i64 amount) {
  if (load.thread / wave.width == wave.index && !spot) load.thread = use.place.thread;
  const char* kind = is_in_doubt ? "not-emulated" : "missing-wait";
  wave.run.report({kind, cause, {{"load", load}, use}, spot, amount});
}

// Requires that the tickets in `a`, of counter `imm`, are complete.
void require_loaded(Wave& wave, const Instr& instr) {
  const WaitQueue& queue = wave.in_flight.queues[instr.imm];
  const u32 *const tickets = wave.registers.value(instr.a), completed = queue.last_completed();
  const Mask early =
      wave.active & lanes_where(wave.width, [=](int lane) { return tickets[lane] > completed; });
  if (!early) return;
  const int lane = first_lane(early);
  const WaitQueue::Entry& load = *queue.find(tickets[lane]);
  report(wave, instr.imm == InFlight::kLds ? "lgkmcnt" : "vmcnt", load.place, load.may_be_complete,
         {"use", wave.place(instr, lane)}, {}, queue.issued_after(tickets[lane]));
}

// The first lane of an access that touches the load's bytes, or -1.
int lane_in(const Footprint& access, const LdsLoad& load) {
  const u64 first = u64(kLdsAperture) << 32 | load.first;
  for (Mask left = access.lanes_in(first, first + kLanes * load.stride); left; left &= left - 1)
    if (load.overlaps(u32(access.addresses[first_lane(left)]), access.size))
      return first_lane(left);
  return -1;
}

void check_lds_loads(Wave& wave, const Instr& instr, const Wave& loader, const Footprint& access) {
  const bool is_own = &loader == &wave;
  const Issuer issuer = Issuer(instr.imms[2]);
  const u64 barriers = wave.block.barriers;
  for (const LdsLoad& load : loader.in_flight.lds_loads) {
    if (is_own ? load.is_complete() || issuer == kLdsLoad : load.completed_at < barriers) continue;
    // If nothing at all orders the two waves, this is an ordinary race, and is reported as one.
    if (!is_own && load.issued_at == barriers && !load.is_signalled) continue;
    const int lane = lane_in(access, load);
    if (lane < 0) continue;
    if (is_own && load.is_builtin && issuer == kCompiler) {
      wait_for(wave, load);
    } else if (const Region* region = find_local(wave.block.lds, load.first)) {
      const u32 address = std::max(u32(access.addresses[lane]), load.first);
      report(wave, is_own ? "own-wave" : "other-wave", load.place, load.was_in_doubt,
             {"use", wave.place(instr, lane)}, region->spot(address - region->base), 0);
    }
  }
}

// Comes before an access to address `a` under condition `b`. `imms` holds its displacement, size
// and Issuer, whether it can signal to other waves, and whether vmcnt counts it.
void before_access(Wave& wave, const Instr& instr) {
  if (instr.imms[2] == kCompiler) {
    const bool is_lds =
        !wave.registers.wide[instr.a] ||
        wave.registers.value<u64>(instr.a)[first_lane(wave.active)] >> 32 == kLdsAperture;
    if (is_lds || instr.imms[4])
      wave.in_flight.queues[is_lds].issue_uncounted(u32(instr.imms[1] + 3) / 4);
  }
  if (instr.imms[3]) {
    forget_lds_loads(wave, [](const LdsLoad& load) { return load.is_complete(); });
    for (LdsLoad& load : wave.in_flight.lds_loads) load.is_signalled = true;
  }
  const auto& waves = wave.block.waves;
  const auto is_idle = [](const auto& each) { return each->in_flight.lds_loads.empty(); };
  if (std::all_of(waves.begin(), waves.end(), is_idle)) return;
  if (const Footprint access = footprint_in(Space::kLds, wave, instr); access.lanes)
    for (const auto& loader : waves) check_lds_loads(wave, instr, *loader, access);
}

}  // namespace

void add_wait_handlers(Handlers& handlers) {
  handlers.insert({{"issue", issue},
                   {"issue_lds_load", issue_lds_load},
                   {"wait_count", wait_count},
                   {"wait_builtins", wait_builtins},
                   {"require_loaded", require_loaded},
                   {"before_access", before_access}});
}

}  // namespace pk
