#include "schedule/parallel.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "schedule/worker.h"

namespace pk {
namespace {

// One attempt at the blocks from `first_block` on. The calling thread is its first worker.
class ParallelPass {
 public:
  ParallelPass(Device& device, const Program& program, const Launch& launch, u32 first_block,
               ReadRecords& records)
      : program(program),
        size(std::min(launch.cpu_threads, launch.blocks() - first_block)),
        team(device, launch, first_block, size, records) {}
  ~ParallelPass() {
    if (!threads.empty()) team.halt(Halt::kNeedsOrder), join();
  }

  Halt run();
  // Hands on what the workers have counted and observed, and returns their timeout if any.
  std::optional<Finding> finish();

 private:
  void start_threads();
  void join();

  const Program& program;
  const u32 size;
  Team team;
  std::deque<Worker> workers;
  std::vector<std::thread> threads;
  std::vector<long> thread_ids;  // by member
};

Halt ParallelPass::run() {
  // Threads cost more than a short launch does, so they start only once it has run for a while.
  constexpr std::chrono::microseconds kShortLaunch{300};
  Worker& first = workers.emplace_back(team, 0, program, size == 1);
  first.on_tick = [this, due = std::chrono::steady_clock::now() + kShortLaunch] {
    if (workers.size() < size && std::chrono::steady_clock::now() > due) start_threads();
  };
  try {
    first.work();
    team.await_others();
  } catch (const Halted&) {
  }
  join();
  return team.halted();
}

std::optional<Finding> ParallelPass::finish() {
  const Launch& launch = team.launch;
  std::optional<Finding> timeout;
  if (launch.counters) launch.counters->restart(program);
  for (const Worker& worker : workers) {
    if (!timeout) timeout = worker.timeout;
    if (worker.counters) launch.counters->add(*worker.counters);
    if (worker.observer) worker.observer->finish();
  }
  return timeout && launch.is_waived(*timeout) ? std::nullopt : timeout;
}

void ParallelPass::start_threads() {
  while (workers.size() < size) workers.emplace_back(team, u32(workers.size()), program, false);
  thread_ids.resize(size);
  // A thread inherits this mask, which leaves signals to the threads that expect them.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    for (u32 member = 1; member < size; ++member)
      threads.emplace_back([this, &worker = workers[member]] {
#ifdef __linux__
        thread_ids[worker.member] = syscall(SYS_gettid);
#endif
        try {
          worker.work();
        } catch (const Halted&) {
        } catch (...) {
          team.halt(Halt::kNeedsOrder);  // The error recurs on the thread that can report it.
        }
      });
  } catch (const std::exception&) {
    // The system has no more threads to give, and those that started do the work.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void ParallelPass::join() {
  for (std::thread& thread : threads) thread.join();
  threads.clear();
#ifdef __linux__
  // Linux lists a thread for a moment after its join, and the stand-in runtime would take it for
  // one of the program's.
  for (const long id : std::exchange(thread_ids, {}))
    while (id && !syscall(SYS_tgkill, getpid(), id, 0)) std::this_thread::yield();
#endif
}

}  // namespace

bool run_in_parallel(Device& device, const Program& program, const Launch& launch,
                     std::optional<Finding>& finding) {
  constexpr int kMostRestarts = 3;
  if (launch.blocks() < 2 || launch.ticks || launch.trial == Trial::kProbed) return false;
  launch.start_pass(device, true);
  // What needs order is most often in the first block or the last. A trial of the last one alone
  // then saves a whole pass, and it costs a large launch little.
  constexpr u32 kManyBlocksEach = 128;
  bool tries_last = launch.blocks() / launch.cpu_threads >= kManyBlocksEach;
  ReadRecords records;
  for (int restarts = 0;;) {
    ParallelPass pass(device, program, launch, tries_last ? launch.blocks() - 1 : 0, records);
    const Halt halt = pass.run();
    if (halt <= Halt::kTimeout && !tries_last) return finding = pass.finish(), true;
    for (const auto& buffer : device.touched) buffer->roll_back();
    if (halt == Halt::kRestart)
      records.for_all = ++restarts >= kMostRestarts;
    else if (halt == Halt::kNone)
      tries_last = false;
    else
      return false;
  }
}

}  // namespace pk
