#include "watch/signals.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "watch/interpose.h"

namespace pk::standin {
namespace {

using Action = struct sigaction;

// Linux kills a thread that raises one of these while it is blocked.
constexpr int kNeverBlocked[] = {SIGSEGV, SIGTRAP, SIGSYS};

std::atomic<pid_t> owner = 0;
Action programs_actions[NSIG];
bool has_signal_stack = false;

// A child of `vfork` shares this memory, but has handlers of its own.
bool is_active() { return owner && owner == getpid(); }

bool is_taken(int number) {
  return number == SIGSEGV || number == SIGTRAP || number == SIGSYS || number == SIGABRT;
}

sigset_t permitted(sigset_t blocked) {
  for (int number : kNeverBlocked) sigdelset(&blocked, number);
  return blocked;
}

int change_mask(int (*change)(int, const sigset_t*, sigset_t*), int how, const sigset_t* set,
                sigset_t* old) {
  if (!set || how == SIG_UNBLOCK || !is_active()) return change(how, set, old);
  const sigset_t blocked = permitted(*set);
  return change(how, &blocked, old);
}

}  // namespace

INTERPOSE(int, sigaction, (int number, const Action* wanted, Action* old)) {
  if (!is_active()) return next_sigaction()(number, wanted, old);
  Action action = wanted ? *wanted : Action{};
  if (is_taken(number)) {
    if (old) *old = programs_actions[number];
    if (wanted) programs_actions[number] = action;
    return 0;
  }
  action.sa_mask = permitted(action.sa_mask);
  if (has_signal_stack) action.sa_flags |= SA_ONSTACK;
  return next_sigaction()(number, wanted ? &action : nullptr, old);
}

static sighandler_t set_handler(int number, sighandler_t handler, int flags) {
  Action action{}, old;
  action.sa_handler = handler;
  action.sa_flags = flags;
  return our_sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

INTERPOSE(sighandler_t, signal, (int number, sighandler_t handler)) {
  return is_active() ? set_handler(number, handler, SA_RESTART) : next_signal()(number, handler);
}

// This is `signal` in strict ISO C.
INTERPOSE(sighandler_t, __sysv_signal, (int number, sighandler_t handler)) {
  return is_active() ? set_handler(number, handler, SA_RESETHAND | SA_NODEFER)
                     : next___sysv_signal()(number, handler);
}

INTERPOSE(int, sigprocmask, (int how, const sigset_t* set, sigset_t* old)) {
  return change_mask(next_sigprocmask(), how, set, old);
}

INTERPOSE(int, pthread_sigmask, (int how, const sigset_t* set, sigset_t* old)) {
  return change_mask(next_pthread_sigmask(), how, set, old);
}

static void adjust_other_handlers() {
  for (int number = 1; number < NSIG; ++number) {
    Action action;
    if (is_taken(number) || our_sigaction(number, nullptr, &action)) continue;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
      our_sigaction(number, &action, nullptr);
  }
}

const sigset_t& asynchronous_signals() {
  static const sigset_t signals = [] {
    sigset_t all;
    sigfillset(&all);
    for (int number : {SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&all, number);
    return permitted(all);
  }();
  return signals;
}

void take_signals(SignalHandler handler) {
  Action action{};
  action.sa_sigaction = handler;
  action.sa_mask = asynchronous_signals();
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART;
  for (int number = 1; number < NSIG; ++number)
    if (is_taken(number)) next_sigaction()(number, &action, &programs_actions[number]);
  owner = getpid();
  pthread_atfork(nullptr, nullptr, [] { owner = getpid(); });
  adjust_other_handlers();
  sigset_t blocked;
  our_pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  our_pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

void forward_signal(int number, siginfo_t* info, ucontext_t& context) {
  Action action = programs_actions[number];
  const bool is_sent = info->si_code <= 0;
  if (action.sa_handler == SIG_IGN && is_sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    action.sa_handler = SIG_DFL;
    next_sigaction()(number, &action, nullptr);
    // A faulting instruction runs again, so that a core file shows it.
    if (is_sent || number != SIGSEGV) raise(number);
    return;
  }
  if (action.sa_flags & SA_RESETHAND) programs_actions[number] = {};
  if (!(action.sa_flags & SA_NODEFER)) sigaddset(&action.sa_mask, number);
  sigorset(&action.sa_mask, &action.sa_mask, &context.uc_sigmask);
  our_pthread_sigmask(SIG_SETMASK, &action.sa_mask, nullptr);
  action.sa_flags& SA_SIGINFO ? action.sa_sigaction(number, info, &context)
                              : action.sa_handler(number);
}

void use_signal_stack() {
  constexpr std::size_t kBytes = 8 << 20;
  stack_t stack;
  if (sigaltstack(nullptr, &stack) || !(stack.ss_flags & SS_DISABLE)) return;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  static void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  stack = {memory, 0, kBytes};
  sigaltstack(&stack, nullptr);
  if (!std::exchange(has_signal_stack, true)) adjust_other_handlers();
}

const void* signal_return_code() {
  Action action;
  next_sigaction()(SIGSYS, nullptr, &action);
  return reinterpret_cast<const void*>(action.sa_restorer);
}

}  // namespace pk::standin
