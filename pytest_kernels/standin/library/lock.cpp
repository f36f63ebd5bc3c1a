#include "lock.h"

#include <pthread.h>
#include <sys/stat.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace pk::standin {
namespace {

struct Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<unsigned> own_threads = 0;
};

thread_local int depth = 0;

// The runtime's state is never destroyed, because a program's static destructors may call it.
Shared& shared() {
  static Shared* const state = [] {
    // A child gets consistent state, and none of the threads.
    pthread_atfork([] { depth++ ? void() : shared().mutex.lock(); },
                   [] { --depth ? void() : shared().mutex.unlock(); },
                   [] {
                     new (&shared()) Shared;
                     if (--depth) shared().mutex.lock();
                   });
    return new Shared;
  }();
  return *state;
}

}  // namespace

Lock::Lock() {
  if (!depth) shared().mutex.lock();
  ++depth;
}

Lock::~Lock() {
  if (!--depth) shared().mutex.unlock();
}

bool Lock::is_held() { return depth; }

void Lock::wait(std::chrono::microseconds most) {
  std::unique_lock held(shared().mutex, std::adopt_lock);
  const int before = std::exchange(depth, 0);
  shared().changed.wait_for(held, most);
  depth = before;
  held.release();
}

void Lock::wake_all() { shared().changed.notify_all(); }

void start_thread(std::function<void()> body) {
  ++shared().own_threads;
  std::thread([body = std::move(body)] { body(), --shared().own_threads; }).detach();
}

bool has_other_threads() {
  // This directory has two links, and one more for each thread.
  struct stat tasks;
  return stat("/proc/self/task", &tasks) || tasks.st_nlink > 3 + shared().own_threads;
}

}  // namespace pk::standin
