// The one lock of the runtime. Kernels run under it too, so nothing else here needs its own.
#pragma once

#include <chrono>
#include <functional>

namespace pk::standin {

// A thread may take it again while it holds it.
class Lock {
 public:
  Lock();
  ~Lock();
  Lock(const Lock&) = delete;

  static bool is_held();
  // Releases the lock until `wake_all` is called or the time is up.
  static void wait(std::chrono::microseconds most);
  static void wake_all();
};

// Starts a thread of the runtime's own, which holds no lock at first.
void start_thread(std::function<void()> body);
// Whether the program has a thread of its own besides the calling one.
bool has_other_threads();

}  // namespace pk::standin
