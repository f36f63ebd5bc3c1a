// Launches of kernels, and the errors of those that no caller receives.
#pragma once

#include "error.h"
#include "launch_memory.h"
#include "modules.h"

namespace pk::standin {

struct LaunchShape {
  Dim3 grid, block;
  u64 shared = 0;
  bool cooperative = false;
};

// The limit that a launch exceeds. Each API has its own error for each.
enum class Violation {
  kNone,
  kEmptyGrid,
  kEmptyBlock,
  kGrid,
  kBlock,
  kLaunchBounds,
  kLds,
  kResidency
};
Violation violation(const Kernel& kernel, const LaunchShape& shape);

// Lays out the arguments that `pointers` point to as the kernel's argument block.
std::string pack_arguments(const Kernel& kernel, void* const* pointers);

class KernelLaunch : public Work {
 public:
  KernelLaunch(std::shared_ptr<Module> module, Kernel& kernel, const LaunchShape& shape,
               std::string arguments);
  bool run(Stream& stream) override;
  void give_up() override { finish(); }

  std::shared_ptr<Module> module;
  Kernel* kernel;
  LaunchShape shape;
  std::string arguments;

 private:
  void check_peer_access(int device) const;
  void finish();

  std::unique_ptr<LaunchMemory> memory;
  std::shared_ptr<HeapChanges> heap;
  LaunchResult result;
};

// A `<<<>>>` launch returns nothing, so the calling thread must ask for its error. `kernel` is null
// if the function is unknown. `reason` is empty if the kernel and the shape explain the error.
void note_failed_launch(const Kernel* kernel, const LaunchShape& shape, Error error,
                        const std::string& reason);
void note_error_read();
// Reports the thread's unread error, if any, because the call being made replaces it with success.
void note_error_lost();

// Waits for all work, and reports every error that is still unread.
void finish_devices();

}  // namespace pk::standin
