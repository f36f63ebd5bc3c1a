// Runs a launch's blocks on several CPU threads, if they prove to be independent.
#pragma once

#include "schedule/launch.h"

namespace pk {

// Returns whether that settled the launch, in which case `finding` is empty or a timeout. If not,
// memory is as it was, and the launch must run in order. docs/internals/threads.md has the rules.
bool run_in_parallel(Device& device, const Program& program, const Launch& launch,
                     std::optional<Finding>& finding);

}  // namespace pk
