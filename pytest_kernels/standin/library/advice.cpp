#include "advice.h"

#include "error.h"
#include "page_bytes.h"
#include "supervisor.h"

namespace pk::standin {
namespace {

// Each value holds from its page to that of the next.
using Steps = std::map<u64, int>;

bool is_location(Hint hint) {
  return hint == Hint::kPreferredLocation || hint == Hint::kLastPrefetch;
}

int unset_value(Hint hint) { return is_location(hint) ? kNoDevice : 0; }

Steps& steps_of(Hint hint, int device) {
  static auto& all = *new std::map<std::pair<Hint, int>, Steps>;
  Steps& steps = all[{hint, hint == Hint::kAccessedBy ? device : 0}];
  steps.try_emplace(0, unset_value(hint));
  return steps;
}

int common_value(Hint hint, int device, u64 address, u64 count) {
  const Steps& steps = steps_of(hint, device);
  auto step = std::prev(steps.upper_bound(address / kPageBytes));
  const int value = step->second;
  while (++step != steps.end() && step->first * kPageBytes < address + count)
    if (step->second != value) return unset_value(hint);
  return value;
}

}  // namespace

void set_hint(Hint hint, u64 address, u64 count, int device, bool is_set) {
  Steps& steps = steps_of(hint, device);
  const u64 start = address / kPageBytes, end = (address + count - 1) / kPageBytes + 1;
  steps.try_emplace(end, std::prev(steps.upper_bound(end))->second);
  steps.erase(steps.lower_bound(start), steps.find(end));
  steps[start] = !is_set ? unset_value(hint) : is_location(hint) ? device : 1;
}

void get_hint(Hint hint, u64 address, u64 count, int* values, u64 size) {
  require(values && size && size % sizeof(int) == 0);
  if (hint != Hint::kAccessedBy) {
    const bool is_flag = hint == Hint::kReadMostly || hint == Hint::kCoarseGrain;
    require(size == sizeof(int) && (is_flag || is_location(hint)));
    return void(*values = common_value(hint, 0, address, count));
  }
  int* const end = values + size / sizeof(int);
  for (int device = kHostDevice; device < settings().devices && values < end; ++device)
    if (common_value(hint, device, address, count)) *values++ = device;
  std::fill(values, end, kNoDevice);
}

}  // namespace pk::standin
