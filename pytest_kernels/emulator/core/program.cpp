#include "program.h"

#include <stdexcept>

#include "ops/amd_floats.h"

namespace pk {

Handler find_handler(const std::string& name) {
  static const Handlers handlers = [] {
    Handlers all;
    for (auto add :
         {add_access_handlers, add_amd_float_handlers, add_arithmetic_handlers,
          add_async_copy_handlers, add_atomic_handlers, add_check_handlers, add_control_handlers,
          add_cross_lane_handlers, add_float_handlers, add_heap_handlers, add_matrix_handlers,
          add_mbarrier_handlers, add_printing_handlers, add_scoreboard_handlers, add_wait_handlers,
          add_warp_handlers})
      add(all);
    return all;
  }();
  const auto found = handlers.find(name);
  if (found == handlers.end()) throw std::invalid_argument("the core has no operation " + name);
  return found->second;
}

}  // namespace pk
