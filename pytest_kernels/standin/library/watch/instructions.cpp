#include "watch/instructions.h"

#include <cpuid.h>
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <unwind.h>

#include "host_memory.h"
#include "supervisor.h"

namespace pk::standin {
namespace {

constexpr u64 kLongestInstruction = 15;
constexpr greg_t kDirectionFlag = 0x400;

// The registers, in the order of their encoding.
constexpr int kRegisters[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                              REG_R12, REG_R13, REG_R14, REG_R15};

// `Operand` of standin/instructions.py, which describes the fields.
struct Operand {
  explicit Operand(const Value& value)
      : base(value["base"].as<int>()),
        index(value["index"].as<int>()),
        opmask(value["opmask"].as<int>()),
        vector_mask(value["vector_mask"].as<int>()),
        scale(value["scale"].as()),
        displacement(value["displacement"].as()),
        size(value["size"].as()),
        count(value["count"].as()),
        index_bytes(value["index_bytes"].as()),
        is_packed(value["is_packed"].as<bool>()),
        writes(value["writes"].as<bool>()) {}

  int base, index, opmask, vector_mask;
  u64 scale, displacement, size, count, index_bytes;
  bool is_packed, writes;
};

// The C library's string functions load whole vectors, even beyond their arguments.
enum class Reads { kExactly, kFirstByte, kFirstByteOfArgument, kUnknown };

struct Instruction {
  std::string code;
  std::vector<Operand> operands;
  bool is_locked, repeats;
  Reads reads;
};

Reads how_it_reads(u64 address) {
  static void* const library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
  Dl_info here, there;
  if (!dladdr(reinterpret_cast<void*>(address), &here) ||
      !dladdr(dlsym(library, "memmove"), &there) || here.dli_fbase != there.dli_fbase)
    return Reads::kExactly;
  const u64 function = u64(_Unwind_FindEnclosingFunction(reinterpret_cast<void*>(address + 1)));
  // These have no symbols. One version of a function may jump into the next, which is near.
  const auto is = [&](const char* name) { return function - u64(dlsym(library, name)) < 256; };
  if (is("memmove") || is("memcpy")) return Reads::kExactly;
  if (function == u64(dlsym(library, "memcmp"))) return Reads::kFirstByte;
  // Further on, a function may have rounded its argument down, or moved it past the end.
  const std::string_view before(reinterpret_cast<const char*>(function), address - function);
  const bool is_at_start =
      before.size() < 64 && ask("keeps_arguments", Value::bytes(before)).as<bool>();
  return is_at_start ? Reads::kFirstByteOfArgument : Reads::kUnknown;
}

const Instruction& instruction_at(u64 address) {
  static auto& known = *new std::unordered_map<u64, Instruction>;
  const char* const code = reinterpret_cast<const char*>(address);
  Instruction& instruction = known[address];
  // Another library may have been loaded at this address.
  if (!instruction.code.empty() &&
      std::equal(instruction.code.begin(), instruction.code.end(), code))
    return instruction;
  const u64 on_page = kPageBytes - address % kPageBytes;
  const bool is_last = on_page < kLongestInstruction && !is_mapped(address + on_page);
  const Value answer =
      ask("decode", Value::bytes({code, is_last ? on_page : kLongestInstruction}), address);
  instruction = {std::string(code, answer["length"].as()),
                 {},
                 answer["is_locked"].as<bool>(),
                 answer["repeats"].as<bool>(),
                 how_it_reads(address)};
  for (const Value& operand : answer["operands"]) instruction.operands.emplace_back(operand);
  return instruction;
}

// Copies part of a component of the XSAVE area. See volume 1, chapter 13, of Intel's manual.
void read_component(const mcontext_t& registers, u32 component, u32 offset, void* to, u32 count) {
  constexpr u32 kSse = 1, kSseStart = 160, kHeaderStart = 512;
  static std::array<u32, 8> starts{0, kSseStart};
  if (u32 size, flags, unused; !starts[component])
    __cpuid_count(0xd, component, size, starts[component], flags, unused);
  const u8* const area = reinterpret_cast<const u8*>(registers.fpregs);
  // A component that holds only zeros is not saved.
  if (component == kSse || has(read_as<u64>(area + kHeaderStart), component))
    std::memcpy(to, area + starts[component] + offset, count);
}

std::array<u8, 64> vector_register(const mcontext_t& registers, u32 number) {
  std::array<u8, 64> bytes{};
  if (number >= 16) return read_component(registers, 7, 64 * (number - 16), &bytes[0], 64), bytes;
  read_component(registers, 1, 16 * number, &bytes[0], 16);
  read_component(registers, 2, 16 * number, &bytes[16], 16);
  read_component(registers, 6, 32 * number, &bytes[32], 32);
  return bytes;
}

u64 active_elements(const mcontext_t& registers, const Operand& operand) {
  const u64 all = first_lanes(operand.count);
  u64 mask = 0;
  if (operand.opmask >= 0) {
    read_component(registers, 5, 8 * operand.opmask, &mask, 8);
    return operand.is_packed ? first_lanes(__builtin_popcountll(mask & all)) : mask & all;
  }
  if (operand.vector_mask < 0) return all;
  const auto signs = vector_register(registers, operand.vector_mask);
  for (u64 n = 0; n < operand.count; ++n) mask |= u64(signs[(n + 1) * operand.size - 1] >> 7) << n;
  return mask;
}

}  // namespace

std::vector<HostAccess> accesses_of(const mcontext_t& registers) {
  const Instruction& instruction = instruction_at(registers.gregs[REG_RIP]);
  const auto value_of = [&](int number) {
    return number < 0 ? 0 : u64(registers.gregs[kRegisters[number]]);
  };
  const auto means =
      instruction.is_locked ? HostAccess::kLockedInstruction : HostAccess::kInstruction;
  std::vector<HostAccess> accesses;
  for (const Operand& operand : instruction.operands) {
    const u64 start = value_of(operand.base) + operand.displacement;
    const auto indices =
        operand.index_bytes ? vector_register(registers, operand.index) : std::array<u8, 64>{};
    each_lane(active_elements(registers, operand), [&](int n) {
      const u8* const index = &indices[n * operand.index_bytes];
      const u64 address =
          start + (operand.index_bytes == 4 ? read_as<std::int32_t>(index) * operand.scale
                   : operand.index_bytes == 8
                       ? read_as<u64>(index) * operand.scale
                       : value_of(operand.index) * operand.scale + n * operand.size);
      const bool is_argument =
          address == u64(registers.gregs[REG_RDI]) || address == u64(registers.gregs[REG_RSI]);
      if (operand.writes || instruction.reads == Reads::kExactly ||
          operand.size * operand.count == 1)
        accesses.push_back({address, operand.size, operand.writes, means});
      else if (instruction.reads == Reads::kFirstByte ||
               (instruction.reads == Reads::kFirstByteOfArgument && is_argument))
        accesses.push_back({address, 1, false, HostAccess::kLibrary});
    });
  }
  return accesses;
}

u64 repeated_bytes(const mcontext_t& registers) {
  const Instruction& instruction = instruction_at(registers.gregs[REG_RIP]);
  const bool goes_up = !(registers.gregs[REG_EFL] & kDirectionFlag);
  return instruction.repeats && goes_up ? instruction.operands.at(0).size : 0;
}

}  // namespace pk::standin
