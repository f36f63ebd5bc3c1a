// Performance counters of a launch, for each site. docs/measuring.md defines each count.
#pragma once

#include <vector>

#include "memory/memory.h"
#include "program.h"

namespace pk {

struct Counts {
  u64 instructions, lanes, matrix, global_bytes, transactions, excess_transactions, bank_conflicts;
};

class Counters {
 public:
  explicit Counters(u32 lds_banks) : lds_banks(lds_banks) {}
  void restart(const Program& program) { sites.assign(program.user_sites.size(), {}); }
  void add(const Counters& other);
  // Called before every operation.
  void execute(const Wave& wave, const Instr& instr);
  // `offsets` has an entry for each lane of the wave.
  void access(const Wave& wave, const Instr& instr, const Region& region, Mask lanes,
              const u64* offsets);

  std::vector<Counts> sites;

 private:
  u32 lds_banks;  // 32 or 64
};

}  // namespace pk
