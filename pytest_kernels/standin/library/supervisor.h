// The connection to the Python process that lowers kernels and words findings.
#pragma once

#include "machine/machine.h"

namespace pk::standin {

// What standin/session.py answers to `hello`.
struct Settings {
  explicit Settings(const Value& answer);
  // Reads the settings from `timeout` on, which may differ between the calls of a test.
  void update(const Value& values);

  Value all;
  Hardware hardware;
  int devices, wave_size;
  u64 memory_bytes;
  Dim3 largest_grid, largest_block;
  u64 most_threads;  // in one dimension of a grid
  double timeout, progress_delay;
  u32 cpu_threads;  // for all the supervisor's processes together
  bool predicts_timeout, has_waivers;
  bool wants_launch_starts, wants_launches, wants_counts, wants_events;
};

const Settings& settings();
void update_settings(const Value& values);
// Fills in the fields of a request that the settings decide.
void apply_settings(LaunchRequest& request);
// If it is set, this is called in place of ending the process for a finding, and may never return.
inline void (*before_ending)() = nullptr;
Python& supervisor();
// Whether this process, and not just a parent that forked it, has called the supervisor.
bool is_connected();

// Calls a method of `Session` (standin/session.py) or of one of its parts. If that raises, the
// process ends here.
template <class... Arguments> Value ask(const char* method, Arguments&&... arguments) {
  return supervisor().ask(list(method, std::forward<Arguments>(arguments)...));
}

// Ends the process, because it needs something that is not emulated.
[[noreturn]] void not_emulated(const std::string& what);

}  // namespace pk::standin
