#include "schedule/parallel.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "schedule/worker.h"

namespace pk {
namespace {

// One attempt at a launch. The calling thread is its first worker.
class ParallelPass {
 public:
  ParallelPass(Device& device, const Program& program, const Launch& launch, ReadRecords& records)
      : program(program),
        size(std::min(launch.cpu_threads, launch.blocks())),
        team(device, launch, size, records) {}
  ~ParallelPass() {
    if (!threads.empty()) team.halt(Halt::kNeedsOrder), join();
  }

  Halt run(std::optional<Finding>& timeout);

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

Halt ParallelPass::run(std::optional<Finding>& timeout) {
  // Threads cost more than a short launch does, so they start only once it has run for a while.
  constexpr std::chrono::microseconds kShortLaunch{300};
  const Launch& launch = team.launch;
  const auto start = std::chrono::steady_clock::now();
  try {
    workers.emplace_back(team, 0, program, size == 1).work([&] {
      if (workers.size() < size && std::chrono::steady_clock::now() - start > kShortLaunch)
        start_threads();
    });
    team.await_others();
  } catch (const Halted&) {
  }
  join();
  if (team.halted() > Halt::kTimeout) return team.halted();
  if (launch.counters) launch.counters->restart(program);
  for (const Worker& worker : workers) {
    if (!timeout) timeout = worker.timeout;
    if (worker.counters) launch.counters->add(*worker.counters);
    if (worker.observer) worker.observer->finish();
  }
  return team.halted();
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
          worker.work([] {});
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
  ReadRecords records;
  for (int restarts = 0;; records.for_all = ++restarts >= kMostRestarts) {
    launch.start_pass(device, true);
    const Halt halt = ParallelPass(device, program, launch, records).run(finding);
    if (finding && launch.is_waived(*finding)) finding.reset();
    if (halt <= Halt::kTimeout) return true;
    for (const auto& buffer : device.touched) buffer->roll_back();
    if (halt == Halt::kNeedsOrder) return false;
  }
}

}  // namespace pk
