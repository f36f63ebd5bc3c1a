// What every way of launching a kernel shares.
#pragma once

#include "launches.h"

namespace pk::standin::hip {

// Queues a valid launch between two events, either of which may be null.
void submit(std::unique_ptr<KernelLaunch> work, Stream& stream, void* start, void* stop);

// Ends the process if the flags of a `hipExt` launch ask for what is not emulated.
void check_launch_flags(unsigned flags);

}  // namespace pk::standin::hip
