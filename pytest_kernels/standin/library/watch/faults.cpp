#include "watch/faults.h"

#include <sys/syscall.h>

#include <cerrno>
#include <mutex>

#include "lock.h"
#include "supervisor.h"
#include "watch/flags.h"
#include "watch/instructions.h"
#include "watch/protection.h"
#include "watch/shared_pages.h"
#include "watch/signals.h"

namespace pk::standin {
namespace {

constexpr greg_t kTrapFlag = 0x100, kWriteFault = 2, kFetchFault = 16;
constexpr int kDispatchedSystemCall = 2;  // SYS_USER_DISPATCH
constexpr greg_t kSystemCallBytes = 2;

// One instruction that runs with its pages open. The trap flag stops the thread after it.
struct Step {
  bool is_active, holds_lock, wakes;
  u64 blocked;  // the thread's own signal mask, of which Linux saves 64 bits
  // The flag that holds its old value during the step, and its new one.
  u64 flag, flag_bytes, new_value;
};

struct Thread {
  Step step;
  bool is_in_system_call;
  u64 retried_epoch;
  greg_t last_instruction;
  u64 last_address;
};
[[gnu::tls_model("initial-exec")]] thread_local Thread thread;

void* pointer(u64 address) { return reinterpret_cast<void*>(address); }

void start_step(ucontext_t& context) {
  if (std::exchange(thread.step.is_active, true)) return;
  context.uc_mcontext.gregs[REG_EFL] |= kTrapFlag;
  // No handler of the program's may run while the pages are open.
  std::memcpy(&thread.step.blocked, &context.uc_sigmask, sizeof(u64));
  std::memcpy(&context.uc_sigmask, &asynchronous_signals(), sizeof(u64));
}

void shut_shared_pages() {
  if (!Lock::is_held()) shared_pages::shut();
}

void end_step(ucontext_t& context) {
  const Step step = std::exchange(thread.step, {});
  context.uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
  std::memcpy(&context.uc_sigmask, &step.blocked, sizeof(u64));
  if (!step.holds_lock) return shut_shared_pages();
  if (step.flag) std::memcpy(pointer(step.flag), &step.new_value, step.flag_bytes);
  // The woken work runs now, so that what the host does next is judged against it.
  if (step.wakes) pthread_sigmask(SIG_SETMASK, &context.uc_sigmask, nullptr), let_queued_work_run();
  Lock::release();
}

void open_pages(const HostAccess& access) {
  each_page(access.address, access.size, [](u64 page, u32, u32) { open_page(page); });
}

// Does the rounds of a `rep movs` or `rep stos` that lie on the current pages, since each would be
// a step. Returns false if there are too few.
bool run_repeated(mcontext_t& registers, std::vector<HostAccess> accesses) {
  greg_t* const values = registers.gregs;
  const u64 size = repeated_bytes(registers);
  u64 rounds = size ? values[REG_RCX] : 0;
  for (const HostAccess& access : accesses)
    if (rounds) rounds = std::min(rounds, (kPageBytes - access.address % kPageBytes) / size);
  if (rounds < 2) return false;
  for (HostAccess& access : accesses) {
    access.size *= rounds, access.means = HostAccess::kLibrary;
    judge(access);
    open_pages(access);
  }
  const bool copies = accesses.size() == 2;
  for (; rounds; --rounds, --values[REG_RCX], values[REG_RDI] += size) {
    std::memmove(pointer(values[REG_RDI]), copies ? pointer(values[REG_RSI]) : &values[REG_RAX],
                 size);
    if (copies) values[REG_RSI] += size;
  }
  return true;
}

void judge_and_step(ucontext_t& context, u64 address, const std::vector<HostAccess>& accesses) {
  Step& step = thread.step;
  const u64 page = address / kPageBytes;
  std::optional<u64> old_value;
  for (const HostAccess& access : accesses) {
    const Handling handling = judge(access);
    step.wakes |= handling.wakes && !Lock::is_nested();
    if (handling.old_value && !old_value)
      old_value = handling.old_value, step.flag = access.address, step.flag_bytes = access.size;
  }
  // Waiting for a flag takes no longer for being stepped.
  const greg_t instruction = context.uc_mcontext.gregs[REG_RIP];
  const bool is_repeated = (std::exchange(thread.last_instruction, instruction) == instruction) &
                           (std::exchange(thread.last_address, address) == address);
  const bool spins = is_repeated && !(context.uc_mcontext.gregs[REG_ERR] & kWriteFault) &&
                     !is_only_thread() && has_queued_work();
  if (!spins) count_step(page);
  open_page(page);
  for (const HostAccess& access : accesses) open_pages(access);
  if (old_value) {
    std::memcpy(&step.new_value, pointer(step.flag), step.flag_bytes);
    std::memcpy(pointer(step.flag), &*old_value, step.flag_bytes);
  } else if (has_other_threads()) {
    // Another thread can read a flag while the page is open.
    acquire_flags(page, false);
    forget_single_reads(page, false);
  }
  Lock::acquire();
  step.holds_lock = true;
  start_step(context);
}

// Returns false if the fault is the program's own.
bool handle_fault(ucontext_t& context, u64 address) {
  const bool is_shared = shared_pages::has_page_of(address);
  if (is_shared && !shared_pages::are_shut()) return shared_pages::open(), true;
  if (is_shared && !shared_pages::is_registered(address)) {
    shared_pages::open();
    count_step_on_shared_pages();
    return start_step(context), true;
  }
  if (!may_be_watched(address, 1)) return false;
  Lock lock;
  const u64 page = address / kPageBytes;
  if (!is_shared && !is_protected(page)) {
    if (is_reserved(address)) {
      for (const HostAccess& access : accesses_of(context.uc_mcontext)) check_pointer(access);
      check_pointer({address, 1, bool(context.uc_mcontext.gregs[REG_ERR] & kWriteFault)});
    }
    // The page may have been opened while this thread waited for the lock.
    return std::exchange(thread.retried_epoch, protection_epoch()) != protection_epoch();
  }
  if (thread.step.holds_lock) return open_page(page), true;
  const auto accesses = accesses_of(context.uc_mcontext);
  if (thread.step.is_active || !run_repeated(context.uc_mcontext, accesses))
    judge_and_step(context, address, accesses);
  return true;
}

// Lets a system call run with the shared pages open.
void handle_system_call(ucontext_t& context) {
  greg_t* const values = context.uc_mcontext.gregs;
  values[REG_RIP] -= kSystemCallBytes;
  constexpr greg_t kClone3 = 435;
  switch (values[REG_RAX]) {
    // After one of these, a trap might be blocked, or come in another thread or program.
    case SYS_rt_sigprocmask:
    case SYS_rt_sigreturn:
    case SYS_sigaltstack:
    case SYS_clone:
    case kClone3:
    case SYS_fork:
    case SYS_vfork:
    case SYS_execve:
    case SYS_execveat: return shared_pages::expose();
  }
  shared_pages::open();
  values[REG_EFL] |= kTrapFlag;
  thread.is_in_system_call = true;
}

bool handle(int number, const siginfo_t& info, ucontext_t& context) {
  greg_t* const values = context.uc_mcontext.gregs;
  if (number == SIGSEGV && info.si_code == SEGV_ACCERR && !(values[REG_ERR] & kFetchFault))
    return handle_fault(context, reinterpret_cast<u64>(info.si_addr));
  if (number == SIGSYS && info.si_code == kDispatchedSystemCall && shared_pages::count())
    return handle_system_call(context), true;
  if (number != SIGTRAP || info.si_code <= 0 || !(values[REG_EFL] & kTrapFlag)) return false;
  if (thread.step.is_active) return end_step(context), true;
  if (!std::exchange(thread.is_in_system_call, false)) return false;
  values[REG_EFL] &= ~kTrapFlag;
  return shut_shared_pages(), true;
}

void on_signal(int number, siginfo_t* info, void* argument) {
  auto& context = *static_cast<ucontext_t*>(argument);
  const int programs_errno = errno;
  const bool is_ours = handle(number, *info, context);
  if (!is_ours && thread.step.is_active && info->si_code > 0) end_step(context);
  // The old value of a flag may be why the program fails.
  if (!is_ours && may_have_single_reads() && (number == SIGABRT || number == SIGSEGV) &&
      !Lock::is_held()) {
    Lock lock;
    report_single_reads();
  }
  errno = programs_errno;
  if (!is_ours) forward_signal(number, info, context);
}

}  // namespace

void handle_faults() {
  static std::once_flag once;
  std::call_once(once, take_signals, on_signal);
}

}  // namespace pk::standin
