// Defines each function of the lists in hip/ and cuda/ as one that ends the program. The
// definitions are weak, so those of other files replace them.
#include "api.h"
#include "call_sites.h"
#include "modules.h"
#include "supervisor.h"

namespace pk::standin {
namespace {

[[noreturn, gnu::noinline]] void stop_in(const char* function) {
  Lock lock;
  not_emulated(std::string("the function `") + function + "`");
}

// Every NVIDIA library, and a runtime that is linked statically, reaches the GPU through these.
[[gnu::noinline]] int stop_in_driver(const char* function, const void* caller) {
  constexpr int kNoDevice = 100;
  // A HIP program's libraries, such as MPI, look for either vendor's GPUs.
  if (needed_version("libamdhip64")) return kNoDevice;
  Lock lock;
  ask("driver_called", function, file_at(caller), call_site());
  std::abort();
}

}  // namespace

#define FUNCTION(name) \
  EXPORT [[gnu::weak]] void name() { stop_in(#name); }
#include "cuda/functions.inc"
#include "hip/functions.inc"
#undef FUNCTION

#define FUNCTION(name) \
  EXPORT int name() { return stop_in_driver(#name, __builtin_return_address(0)); }
#include "cuda/driver_functions.inc"

}  // namespace pk::standin
