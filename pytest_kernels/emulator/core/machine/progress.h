// Tells Python how far a launch has got, once it has run for long enough.
#pragma once

#include <chrono>

#include "machine/python.h"
#include "schedule/launch.h"

namespace pk {

class LaunchProgress {
 public:
  // `delay` is in seconds of the wall clock, which is what the user waits for.
  LaunchProgress(Python& python, u32 kernel, double delay)
      : python(python), kernel(kernel), delay(delay) {}

  // `form` is a `Trial`, or `kSecondLevel`. Each pass starts again from the first block.
  void start_pass(int next_form, u32 its_blocks) {
    replay = next_form == form ? replay + 1 : 0;
    form = next_form, blocks = its_blocks, due = delay;
    advance(0);
  }

  void advance(u32 finished) {
    constexpr double kInterval = 0.25;
    const double seconds = std::chrono::duration<double>(Clock::now() - started).count();
    if (seconds < due) return;
    due = seconds + kInterval, was_told = true;
    python.ask(
        list("launch_advanced", kernel, *form, replay, finished, blocks, u64(1000 * seconds)));
  }

  void end() {
    if (was_told) python.ask(list("launch_ended"));
  }

 private:
  using Clock = std::chrono::steady_clock;

  Python& python;
  const u32 kernel;
  const double delay;
  const Clock::time_point started = Clock::now();
  double due = delay;
  std::optional<int> form;
  u32 replay = 0, blocks = 0;
  bool was_told = false;
};

}  // namespace pk
