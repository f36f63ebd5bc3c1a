#include "call_sites.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <map>

#include "supervisor.h"

// The linker defines these at the ends of this library's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start, __etext;

namespace pk::standin {
namespace {

// This is enough to get from inside a library such as Kokkos to its user's code.
constexpr std::size_t kMostFrames = 16;

using Stack = std::vector<std::uintptr_t>;

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* argument) {
  Stack& stack = *static_cast<Stack*>(argument);
  int is_interrupted;
  const std::uintptr_t next = _Unwind_GetIPInfo(context, &is_interrupted);
  const bool is_ours = next > std::uintptr_t(&__ehdr_start) && next <= std::uintptr_t(&__etext);
  if (next && !is_ours) stack.push_back(is_interrupted ? next : next - 1);
  return stack.size() == kMostFrames ? _URC_END_OF_STACK : _URC_NO_REASON;
}

// Each frame's file, which is empty for the executable, and its address in that file.
Value describe(const Stack& stack) {
  Value frames = Value::list();
  for (std::uintptr_t address : stack) {
    Dl_info info;
    link_map* file;
    if (dladdr1(reinterpret_cast<void*>(address), &info, reinterpret_cast<void**>(&file),
                RTLD_DL_LINKMAP))
      frames.append(list(file->l_name, address - file->l_addr));
  }
  return frames;
}

}  // namespace

u32 call_site() {
  Stack stack;
  stack.reserve(kMostFrames);
  _Unwind_Backtrace(add_frame, &stack);
  return call_site_of(stack);
}

u32 call_site_of(const Stack& instructions) {
  static auto& numbers = *new std::map<Stack, u32>;
  const auto [entry, is_new] = numbers.try_emplace(instructions, u32(numbers.size() + 1));
  if (is_new) ask("add_call_site", entry->second, describe(instructions));
  return entry->second;
}

}  // namespace pk::standin
