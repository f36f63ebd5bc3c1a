// What every way of launching a kernel shares.
#pragma once

#include "launches.h"

namespace pk::standin::hip {

// The arguments of a launch: a pointer to each, or a list that holds the whole block.
struct Arguments {
  void **pointers, **extra;
};

Kernel& kernel_of(const void* function);
std::string block_of(const Kernel& kernel, const Arguments& arguments);
// The error of a launch through a module, or of a graph's node.
Error error_of(Violation violation);

// Queues a valid launch between two events, either of which may be null.
void submit(std::unique_ptr<KernelLaunch> work, Stream& stream, void* start, void* stop);

// Ends the process if the flags of a `hipExt` launch ask for what is not emulated.
void check_launch_flags(unsigned flags);

}  // namespace pk::standin::hip
