#include "rules.h"

#include "devices.h"

namespace pk::standin {
namespace {

constexpr Rules kHip{"hip", -1, 1, 256, false}, kCuda{"cuda", -5, 0, 512, true};

}  // namespace

bool is_cuda() {
  static const bool answer = property("vendor").text() == "nvidia";
  return answer;
}

const Rules& rules() { return is_cuda() ? kCuda : kHip; }

}  // namespace pk::standin
