// Runs a checked kernel, and then restores memory for the real one.
#pragma once

#include "schedule/launch.h"

namespace pk {

// Leaves in `Device::marks` the bytes that the kernel's checks made undefined.
std::optional<Finding> try_out(Device& device, const Program& program, const Launch& launch);

// Like `execute` for a real kernel, but restores memory unless `keeps` accepts the outcome.
using Keeps = std::function<bool(const std::optional<Finding>&)>;
std::optional<Finding> execute(Device& device, const Program& program, const Launch& launch,
                               const Keeps& keeps);

}  // namespace pk
