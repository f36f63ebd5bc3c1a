#include "lock.h"

#include <pthread.h>
#include <sys/stat.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "watch/protection.h"
#include "watch/shared_pages.h"

// glibc has this from version 2.32 on.
extern "C" [[gnu::weak]] char __libc_single_threaded;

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
    pthread_atfork(Lock::acquire, Lock::release, [] {
      new (&shared()) Shared;
      if (--depth) shared().mutex.lock();
    });
    return new Shared;
  }();
  return *state;
}

bool has_more_threads_than(unsigned count) {
  if (&__libc_single_threaded && __libc_single_threaded) return false;
  // This directory has two links, and one more for each thread.
  struct stat tasks;
  return stat("/proc/self/task", &tasks) || tasks.st_nlink > 2 + count;
}

}  // namespace

void Lock::acquire() {
  if (shared_pages::are_shut()) shared_pages::open();
  if (depth++) return;
  shared().mutex.lock();
  account_for_exposure();
}

void Lock::release() {
  if (depth > 1) return void(--depth);
  update_protection();
  shared().mutex.unlock();
  depth = 0;
  shared_pages::shut();
}

bool Lock::is_nested() { return depth > 1; }

bool Lock::is_held() { return depth; }

void Lock::wait(std::chrono::microseconds most) {
  update_protection();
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

bool has_other_threads() { return has_more_threads_than(1 + shared().own_threads); }

bool is_only_thread() { return !has_more_threads_than(1); }

}  // namespace pk::standin
