// A kernel as machine/loader.py describes it: its programs, and what a launch must give them.
#pragma once

#include <optional>

#include "machine/value.h"
#include "program.h"

namespace pk {

// A device variable. emulator/program.py describes these fields.
struct Variable {
  struct Pointer {
    u64 position;
    u32 target;
    i64 offset;
  };

  std::string name, initial;
  bool is_constant;
  u64 size;
  std::vector<Pointer> pointers;
};

// A value that each launch supplies.
struct Uniform {
  enum Kind {
    kArgument,
    kArgumentAddress,
    kArgumentBlock,  // with the hidden arguments; takes its size
    kArgumentWord,   // takes an offset in that block
    kVariable,
    kDispatch,
    kQueue,
    kImplicitArguments,
    kGridBarrier,
    kGridSize,
    kBlockSize,
    kDynamicLds
  };
  Kind kind;
  u32 index, offset, size;
};

// One form of a kernel: the real one, the checked one, its screen, or the one with probes.
struct LoadedProgram {
  explicit LoadedProgram(std::string_view lowered);

  Program program;
  std::vector<Uniform> uniforms;
  std::vector<Variable> variables;
  std::vector<i64> lds_sizes;  // negative for `extern __shared__`
  std::vector<std::array<u32, 3>> hidden_arguments;
  int code_object_version;
  bool uses_hostcalls, buffers_printf;
};

struct Kernel {
  struct Parameter {
    u32 offset, size;
  };

  explicit Kernel(const Value& description);

  u32 id;  // Python's number for it
  int wave_size;
  u64 lds_bytes;
  u32 max_block;
  // Whether `real` is IR that its machine code may follow, and whether that always follows.
  bool has_two_levels, has_own_waits;
  std::optional<LoadedProgram> second_level;  // loaded when it is first needed
  std::vector<Parameter> parameters;
  LoadedProgram real;
  bool has_checks, lacks_checks;  // the second is true if the checked kernel did not compile
  bool is_metered;                // as machine/meter.py describes
  std::array<bool, 3> screen_reads_block_index;
  std::optional<LoadedProgram> screen, checked;  // `checked` is loaded when it is first needed
  bool is_probed;                                // until a launch can add nothing to the coverage
  std::optional<LoadedProgram> probed;
};

}  // namespace pk
