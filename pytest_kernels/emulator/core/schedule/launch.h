// Runs one launch, with all the passes of race detection, and returns its finding if it has one.
#pragma once

#include <array>
#include <functional>

#include "counters.h"
#include "findings.h"
#include "memory/heap.h"
#include "program.h"
#include "schedule/observer.h"

namespace pk {

// Which of a kernel's programs a launch runs. Only the real one's effects are kept.
enum class Trial { kReal, kScreen, kChecked, kProbed };

struct Launch {
  u32 threads() const { return block[0] * block[1] * block[2]; }
  u32 blocks() const { return grid[0] * grid[1] * grid[2]; }
  // Undoes what the last pass did to the heap and the observer. `is_first` is false for a replay.
  void start_pass(Device& device, bool is_first) const;

  u32 serial = 0;
  Trial trial = Trial::kReal;
  int wave_size = kLanes;
  std::array<u32, 3> grid{}, block{};
  u32 resident_blocks = 1;
  u32 cpu_threads = 1;  // the most that may run blocks at once
  double timeout = 0;   // in CPU seconds, so that a busy machine does not cause a timeout
  // Whether to time out early, once the pace of the blocks shows that the launch will.
  bool predicts_timeout = false;
  // A limit that does not depend on the machine's speed. `ticks`, if set, receives those used.
  u64 most_ticks = ~u64{0}, *ticks = nullptr;
  std::vector<u64> uniforms, lds_sizes;
  Counters* counters = nullptr;
  Observer* observer = nullptr;
  HeapChanges* heap = nullptr;
  std::vector<u8>* probes = nullptr;  // whether each coverage probe has been reached

  std::function<bool(const Finding&)> is_waived;
  std::function<void()> on_pass;
  std::function<void(const std::string&, bool is_error)> on_print;
  std::function<void(const Place&)> on_hostcall;  // takes the place of the wave's first lane
  // Called on the launch's own thread, many times a second, with the blocks that this pass has
  // finished. It may throw, to end the launch.
  std::function<void(u32 finished)> on_progress;
};

std::optional<Finding> execute(Device& device, const Program& program, const Launch& launch);

}  // namespace pk
