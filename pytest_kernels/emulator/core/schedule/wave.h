// The state of running code: frames of registers, waves and blocks.
#pragma once

#include <memory>
#include <vector>

#include "memory/async_copies.h"
#include "memory/in_flight.h"
#include "memory/memory.h"
#include "program.h"
#include "races/race_judge.h"
#include "schedule/named_barriers.h"
#include "schedule/parking.h"

namespace pk {

class Run;
struct Block;
struct Scoreboard;

inline u64 mix(u64 hash, u64 value) {
  return (hash ^ value ^ hash >> 29) * 0x9e3779b97f4a7c15u + 1;
}

struct alignas(64) Slot {
  u32 lanes[kLanes];
};

// A function's registers. A shadow is a mask of undefined bits. Shadows and origins are valid only
// in the lanes set in `undefined`, so defined values cost one mask test for each instruction.
struct Registers {
  template <class T = u32> T* value(u32 reg) const { return reinterpret_cast<T*>(values + reg); }
  template <class T = u32> Bits<T>* shadow(u32 reg) const {
    return reinterpret_cast<Bits<T>*>(shadows + reg);
  }
  u32* origin(u32 reg) const { return origins[reg].lanes; }

  // A lane's undefined bits, and where they came from.
  template <class T = u32> Bits<T> shadow_at(u32 reg, int lane) const {
    return has(undefined[reg], lane) ? shadow<T>(reg)[lane] : 0;
  }
  u32 origin_at(u32 reg, int lane) const {
    return has(undefined[reg], lane) ? origin(reg)[lane] : 0;
  }
  template <class T = u32> void set_shadow(u32 reg, int lane, Bits<T> bits, u32 from) const {
    undefined[reg] = (undefined[reg] & ~lane_bit(lane)) | Mask(bits != 0) << lane;
    shadow<T>(reg)[lane] = bits;
    origin(reg)[lane] = from;
  }

  Slot *values, *shadows, *origins;
  Mask* undefined;
  const u8* wide;
};

void copy_register(const Registers& to, u32 d, const Registers& from, u32 s, Mask lanes);

// One call of a function. A wave reuses its frames, so their constants are filled in only once.
struct Frame {
  Frame(Wave& wave, const Function& function);
  // Copies the results of lanes that have returned to the caller's registers.
  void give_results(Mask lanes) const;

  struct Pending {
    u32 block;
    Mask lanes;
  };

  const Function& function;
  Registers registers;
  std::vector<Region*> stack_slots;
  std::vector<Pending> pending;  // sorted by descending block, so the last runs next
  Frame* caller = nullptr;
  const Instr* call = nullptr;
  // The lanes that are in this call, and with them those that go on in the caller when it returns.
  Mask entered = 0, caller_active = 0;
  u32 depth = 0;
  u32 user_site = 0;  // the site of the nearest call in the user's code
  u64 call_path = 0, serial = 0;

 private:
  void fill(Wave& wave, const Constant& constant);

  Plane<Slot> storage;
  std::vector<Mask> undefined;
};

constexpr u32 kNoRegister = ~0u;

// What a load of whole rows from LDS has found out about its address register.
struct LdsRows {
  u32 reg = kNoRegister;
  Epoch barrier;
  u32 step, bits;    // from lane to lane, and all the bits that its offsets have
  i64 below, above;  // the bytes of the array before the lowest row's start, and from the highest's
  i64 displacement;
  const u8* data;
  u32 starts[kLanes / 4];
};

struct Wave {
  enum Status { kReady, kAtBarrier, kDone };
  // Whether a wave repeated a state while memory was unchanged, and whether it passed barriers.
  enum Cycle { kNoCycle, kAlone, kThroughBarriers };

  Wave(Run& run, Block& block, u32 index);
  ~Wave();

  void start();
  Frame& enter(u32 function, Mask lanes);
  // Adds lanes to a call that parked lanes are still in.
  Frame& join(Frame& frame, Mask lanes);
  // Ends the innermost call. Its frame is kept if parked lanes are in it.
  void leave(bool keeps_frame = false);
  void end();
  void pause() { resume = std::exchange(pc, nullptr); }

  Frame& frame() const { return *frames.back(); }
  bool has_released(Mask lanes) const { return orders[kStrict].has_released(lanes); }
  bool is_full() const { return active == live; }
  // Whether other lanes could run while the active ones wait.
  bool is_apart() const { return !lockstep && !is_full(); }
  // The site that a finding cites: `site`, or in a library function that of the user's call.
  u32 cited(u32 site) const;
  Place place(const Instr& instr, int lane) const;
  Place place(const Parked& lanes, int lane) const;
  Place place(const Parked& lanes) const { return place(lanes, first_lane(lanes.lanes)); }
  // Reports a finding if `reg` is undefined in any of `lanes`. `role` says how the value is used.
  void require_defined(const Instr& instr, u32 reg, Mask lanes, const char* role) {
    if (registers.undefined[reg] & lanes) report_undefined(instr, reg, lanes, role);
  }

  Registers registers{};
  const Instr *pc = nullptr, *resume = nullptr;
  Mask active = 0, launched;
  Mask exec = kAllLanes;  // as machine code last set it
  Mask live = 0;          // the lanes that have not exited; in lockstep they all exit together
  std::vector<Parked> parked;
  int width;
  const bool lockstep;

  Run& run;
  Block& block;
  u32 index;
  Status status = kDone;
  WaveOrders orders;
  // For the judge: the serial of the last execution of each load that a store lists.
  std::unordered_map<u32, u64> last_reads;
  std::vector<Frame*> frames;
  std::vector<std::unique_ptr<Region>> stack;
  std::array<Slot, 3> thread_ids;
  std::array<LdsRows, 8> lds_rows{};  // by register
  InFlight in_flight;
  // For machine code: its global accesses from the first write that it has not waited for, and the
  // lanes of the current load that run past the end of their region.
  u32 since_write = 0;
  Mask overruns = 0;
  std::unique_ptr<Scoreboard> scoreboard;  // null until machine code needs it

  struct {
    Place place;
    u64 identity;  // 0 for a bare s_barrier
    u32 name;      // which of `Block::named` it is
    Votes votes;   // the result of that barrier's reduction
  } barrier{};
  Mask absent = 0;  // lanes that skipped a barrier, and must not reach a later one
  Place missed{};
  std::array<Epochs, kLanes> absent_since;  // the last barrier of each of those lanes

  // What a wave was doing at a back edge.
  struct LoopState {
    u64 hash, barriers, parkings;
  };

  struct {
    int budget;
    bool polled;  // the wave read an atomic since the last back edge
    bool awaits;  // the wave's last turn ended with a poll
    u64 progress;
    Place place;  // where the wave last polled, or else its loop
    bool has_polled;
    int probes;
    Cycle cycle;
    std::vector<LoopState> states;
    Mask repeating;    // the lanes that have repeated a state
    bool is_long;      // the wave has used up a whole slice
    int slices_apart;  // the slices in a row that ended with other lanes able to run
    int early_wakes;   // of spinning lanes, since all lanes last had their turn
    u64 parkings;
    struct {
      const Instr* latch;
      u64 frame, state;
      int left;
    } watch;
  } spin{};

 private:
  void report_undefined(const Instr& instr, u32 reg, Mask lanes, const char* role);

  std::vector<std::unique_ptr<Frame>> all_frames;
  std::vector<std::vector<Frame*>> idle_frames;  // indexed by function
  u64 calls = 0;
};

struct Block {
  explicit Block(Run& run);
  void start(Run& run, u32 id);
  Epochs barrier_epochs() const;

  std::array<u32, 3> index{};
  BlockOrders orders;
  u64 barriers = 0;
  bool is_suspect = false;  // whether the filter flagged a cell of its LDS
  std::vector<std::unique_ptr<Region>> lds;
  std::vector<std::unique_ptr<Wave>> waves;
  std::vector<NamedBarrier> named;  // empty in lockstep
  Histories histories;
  AsyncCopies async;
};

}  // namespace pk
