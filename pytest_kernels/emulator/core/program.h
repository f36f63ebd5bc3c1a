// A kernel as Python lowered it: scalar operations on registers that hold one value per lane.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "lanes.h"

namespace pk {

struct Wave;
struct Instr;
using Handler = void (*)(Wave&, const Instr&);
using Handlers = std::unordered_map<std::string, Handler>;

// Every function's first registers hold these constants. Absent operands read kZero.
constexpr u32 kZero = 0, kTrue = 1;

struct Instr {
  Handler run;
  u32 d, a, b, c;  // copies of outs[0] and ins[0..2], for fast access
  u32 site;
  bool scratch;      // no other block reads `d`, so inactive lanes may be overwritten
  bool is_repeated;  // a later LDS load in its block has the same address register
  u16 align;         // of a load or store
  i32 jump;          // from a branch to the first operation of its target
  i64 imm;
  std::vector<u32> outs, ins;
  std::vector<i64> imms;
};

struct Constant {
  enum Kind { kLiteral, kPerLane, kUndefined, kUniform, kStackSlot };
  u32 reg;
  Kind kind;
  std::vector<u64> values;  // kUndefined: the bits; kUniform: an index; kStackSlot: label, size
};

struct Function {
  std::vector<u8> wide;  // per register slot; a 64-bit register takes two slots
  std::vector<Constant> constants;
  std::vector<u32> parameters, results;
  std::vector<u32> read_across;  // registers that are read from inactive lanes
  std::vector<u32> block_starts;
  std::vector<Instr> code;
  // Indexed by operation. The first operation of each block has that block's IR counts, as (site,
  // instructions, matrix instructions).
  std::vector<std::vector<std::array<u32, 3>>> work;
};

struct Program {
  std::vector<Function> functions;  // the kernel comes first
  std::vector<u8> user_sites;       // whether a site lies in the user's code
  // log2 of the bytes that share one cell of the race filter: the kernel's narrowest store.
  u32 global_shift = 0, lds_shift = 0;
  bool lockstep = true;
  bool sets_exec = false;  // machine code runs on every lane, and masks its own effects
  bool writes_through = false, has_polls = false;  // as in emulator/program.py
  u32 scratch_bytes = 0;
  i64 reserved_lds = -1;  // the index of the LDS array that the driver fills, if it is used
};

// Gives each operation its handler, and the fields that follow from its operands and `imms`.
void assign_handlers(Function& function, const std::vector<std::string>& names);

void add_access_handlers(Handlers&);
void add_arithmetic_handlers(Handlers&);
void add_async_copy_handlers(Handlers&);
void add_atomic_handlers(Handlers&);
void add_check_handlers(Handlers&);
void add_control_handlers(Handlers&);
void add_cross_lane_handlers(Handlers&);
void add_float_handlers(Handlers&);
void add_heap_handlers(Handlers&);
void add_matrix_handlers(Handlers&);
void add_mbarrier_handlers(Handlers&);
void add_plain_load_handlers(Handlers&);
void add_plain_store_handlers(Handlers&);
void add_printing_handlers(Handlers&);
void add_scoreboard_handlers(Handlers&);
void add_wait_handlers(Handlers&);
void add_warp_handlers(Handlers&);

}  // namespace pk
