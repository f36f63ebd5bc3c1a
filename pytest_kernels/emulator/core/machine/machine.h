// An emulated GPU: its named buffers, its device variables, and its launches with their checks.
#pragma once

#include <limits>

#include "counters.h"
#include "machine/abi.h"
#include "machine/kernel.h"
#include "machine/progress.h"
#include "machine/python.h"
#include "schedule/launch.h"

namespace pk {

struct Hardware {
  // The most blocks that run at once, ignoring register use, which could only lower it.
  u32 resident_blocks(int wave_size, u64 threads, u64 lds_bytes) const;

  u32 compute_units;
  u64 lds_bytes;
  u32 lds_banks;
};

// The device variables of one source or module, which its kernels share, as on a GPU.
struct Variables {
  // Sets a variable's first bytes. They are saved, as the variable may not be allocated yet.
  void set(const std::string& name, std::string_view bytes);

  // Each translation unit numbers its string literals from 0, so one name may have several sizes
  // and contents.
  std::map<std::string, std::map<std::pair<u64, std::string>, std::shared_ptr<Region>>> allocated;
  std::map<std::string, std::string> values;
  // The variables that lie in memory which the program's runtime gave them.
  std::map<std::string, std::shared_ptr<Region>> bound;
};

struct LaunchRequest {
  Kernel& kernel;
  Variables& variables;
  Dim3 grid, block;
  std::string_view arguments;
  u64 shared = 0;
  bool cooperative = false;
  double timeout = 0;
  bool predicts_timeout = false, has_waivers = false, wants_counts = false;
  u32 cpu_threads = 1;
  // Python is told the progress of a launch that has run for so many seconds.
  double progress_delay = std::numeric_limits<double>::infinity();
  LaunchProgress* progress = nullptr;  // `Machine::launch` sets it
  Observer* observer = nullptr;
  // It is given again if a launch that waited runs again. If it is null, device 0's heap is used.
  HeapChanges* heap = nullptr;
  u32 call_site = 0;  // the stand-in runtime's number for the host code that made the launch
};

// A report has this in place of the trial, for the machine code that follows a kernel's IR.
constexpr int kSecondLevel = -1;

struct LaunchResult {
  bool is_machine_code = false;

  struct Stop {
    Finding finding;
    std::string printed;  // by a failed assertion
  };

  const std::optional<Stop>& stop(Trial trial) const { return stops[int(trial)]; }

  std::array<std::optional<Stop>, 4> stops;  // by Trial
  u32 serial = 0;                            // of the real run
  std::string output;                        // of `printf`
  std::vector<Counts> counts;                // by site
  std::vector<u8> probes;
};

class Machine {
 public:
  // What findings say about a buffer, even after it is freed.
  struct BufferRecord {
    std::string name;
    bool is_variable;  // its name is then a linkage name
    u64 address, size, row_bytes, pitch;
    u32 call_site, freed_at = 0;
    std::optional<Place> allocated_by = {};  // for device-side `malloc`
  };
  struct LaunchRecord {
    u32 kernel;
    Trial trial;
    u32 number;  // counts real launches from 1; a launch's trials share it
    Dim3 grid, block;
    u32 resident_blocks, call_site;
    bool is_second_level;
  };

  Machine(const Hardware& hardware, AddressSpace addresses = {})
      : hardware(hardware), device(std::move(addresses)) {}

  std::shared_ptr<Region> allocate(std::string name, u64 rows, u64 row_bytes, u64 pitch,
                                   u32 call_site = 0);
  // Makes a buffer at an address that the caller owns.
  std::shared_ptr<Region> adopt(std::string name, u64 address, u64 size, u32 call_site);
  std::shared_ptr<Region> variable(Variables& variables, const LoadedProgram& program, u32 index);

  // Runs the screen, the checked kernel and the real one, as docs/internals/checks.md describes.
  LaunchResult launch(LaunchRequest request, Python& python);

  // The `uninitialized` finding for bytes that are undefined.
  Finding explain(const Region& buffer, u64 offset, u64 count) const;

  // These give the lists that machine/reports.py reads.
  Value report(Finding finding) const;
  Value report(const LaunchResult& result) const;
  Value report_launch(u32 serial) const;
  Value report_buffer(u32 label) const;
  static Value report_counts(const LaunchResult& result, int wave_size);

  const Hardware hardware;
  Device device;
  std::map<int, Heap> heaps;             // by device
  std::vector<BufferRecord> buffers{1};  // by label
  std::vector<LaunchRecord> launches;    // by serial
  // Lets an owner that knows more about addresses correct a finding before it is reported.
  std::function<void(Finding&)> classify;

 private:
  friend class Dispatch;

  // Runs the real kernel, and its machine code if need be. One of them leaves its effects.
  void run_levels(const LaunchRequest& request, Python& python, LaunchResult& result);

  // A buffer of the runtime's own. It is used again, as a program may make millions of launches.
  Region& runtime_buffer(const char* name, u64 size);

  u32 real_launches = 0;
  std::map<std::pair<std::string_view, u64>, std::shared_ptr<Region>> runtime_buffers;
};

}  // namespace pk
