#include "program.h"

#include <stdexcept>

#include "ops/access.h"
#include "ops/amd_floats.h"

namespace pk {

namespace {

Handler find_handler(const std::string& name) {
  static const Handlers handlers = [] {
    Handlers all;
    for (auto add :
         {add_access_handlers, add_amd_float_handlers, add_arithmetic_handlers,
          add_async_copy_handlers, add_atomic_handlers, add_check_handlers, add_control_handlers,
          add_cross_lane_handlers, add_float_handlers, add_heap_handlers, add_matrix_handlers,
          add_mbarrier_handlers, add_plain_load_handlers, add_plain_store_handlers,
          add_printing_handlers, add_scoreboard_handlers, add_wait_handlers, add_warp_handlers})
      add(all);
    return all;
  }();
  const auto found = handlers.find(name);
  return found == handlers.end() ? nullptr : found->second;
}

// Returns whether the operation has a plain handler.
bool assign_handler(Instr& instr, const std::string& name) {
  const auto in = [&](std::size_t n) { return n < instr.ins.size() ? instr.ins[n] : kZero; };
  instr.a = in(0), instr.b = in(1), instr.c = in(2);
  instr.d = instr.outs.empty() ? kZero : instr.outs[0];
  instr.imm = instr.imms.empty() ? 0 : instr.imms[0];
  instr.run = find_handler(name);
  if (!instr.run) throw std::invalid_argument("the core has no operation " + name);

  if (name.rfind("load_", 0) && name.rfind("store_", 0)) return false;
  const Access access(instr);
  instr.align = u16(access.align);
  if (access.scope != Scope::kPlain || access.roles & (kScalar | kPoll) || access.align >> 16)
    return false;
  const Handler plain = find_handler(name + std::to_string(access.size));
  if (plain) instr.run = plain;
  return plain;
}

}  // namespace

void assign_handlers(Function& function, const std::vector<std::string>& names) {
  // For each address register, the last plain LDS load that has certainly seen its present value.
  std::unordered_map<u32, Instr*> loads;
  const auto& starts = function.block_starts;
  for (u32 index = 0; index < names.size(); ++index) {
    Instr& instr = function.code[index];
    const std::string& name = names[index];
    const bool is_plain = assign_handler(instr, name);
    if (name == "branch") instr.jump = i32(starts.at(instr.imm) - index);
    if (!loads.empty() &&
        (name == "call" || std::binary_search(starts.begin(), starts.end(), index)))
      loads.clear();
    if (is_plain && name == "load_lds" && instr.b == kTrue) {
      if (Instr* const last = std::exchange(loads[instr.a], &instr)) {
        last->is_repeated = true;
        instr.run = find_handler("load_lds_again" + std::to_string(Access(instr).size));
      }
    }
    for (const u32 reg : instr.outs) loads.erase(reg);
  }
}

}  // namespace pk
