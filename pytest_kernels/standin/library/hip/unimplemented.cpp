// Defines each function in functions.txt as one that ends the program. The definitions are weak,
// so those of other files replace them.
#include "hip/api.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

[[noreturn, gnu::noinline]] void stop_in(const char* function) {
  Lock lock;
  not_emulated(std::string("the function `") + function + "`");
}

}  // namespace

#define FUNCTION(name) \
  EXPORT [[gnu::weak]] void name() { stop_in(#name); }
#include "hip_functions.inc"

}  // namespace pk::standin::hip
