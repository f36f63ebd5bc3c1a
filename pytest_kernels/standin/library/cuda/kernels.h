// The limits that CUDA puts on a launch.
#pragma once

#include "launches.h"

namespace pk::standin::cuda {

// It sets `reason` if the kernel and the shape alone do not explain the error.
Error launch_error(const Kernel& kernel, const LaunchShape& shape, std::string& reason);

}  // namespace pk::standin::cuda
