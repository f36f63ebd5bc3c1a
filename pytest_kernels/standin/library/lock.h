// The one lock of the runtime. Kernels run under it too, so nothing else here needs its own.
#pragma once

#include <pthread.h>

#include <chrono>
#include <functional>

namespace pk::standin {

// A thread may take it again while it holds it.
class Lock {
 public:
  Lock() { acquire(); }
  ~Lock() { release(); }
  Lock(const Lock&) = delete;

  static void acquire();
  static void release();
  static bool is_held();
  static bool is_nested();
  // Releases the lock until `wake_all` is called or the time is up.
  static void wait(std::chrono::microseconds most);
  static void wake_all();
};

// The calling thread's own T. Unlike a `thread_local`, it outlasts the program's destructors.
template <class T> T& of_this_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t made;
    pthread_key_create(&made, [](void* own) { delete static_cast<T*>(own); });
    return made;
  }();
  if (!pthread_getspecific(key)) pthread_setspecific(key, new T);
  return *static_cast<T*>(pthread_getspecific(key));
}

// Starts a thread of the runtime's own, which holds no lock at first.
void start_thread(std::function<void()> body);
// Whether the program has a thread of its own besides the calling one.
bool has_other_threads();
// Whether there is no other thread at all, not even one of the runtime's.
bool is_only_thread();

}  // namespace pk::standin
