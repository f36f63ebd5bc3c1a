// Handles some signals on the program's behalf, while it believes that its own handlers are set.
#pragma once

#include <signal.h>

namespace pk::standin {

using SignalHandler = void (*)(int, siginfo_t*, void*);

// From now on `handler` gets SIGSEGV, SIGTRAP, SIGSYS and SIGABRT, and the first three cannot be
// blocked. It runs with the signals of `asynchronous_signals` blocked.
void take_signals(SignalHandler handler);
// Does with a signal what the program has asked for.
void forward_signal(int number, siginfo_t* info, ucontext_t& context);

// All but those that an instruction raises.
const sigset_t& asynchronous_signals();
// Lets the calling thread handle signals while its stack is protected.
void use_signal_stack();
// The C library's code that returns from a handler.
const void* signal_return_code();

}  // namespace pk::standin
