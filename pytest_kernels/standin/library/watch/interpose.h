// Replaces functions of the C library. Every process that the program starts calls these too.
#pragma once

#include <dlfcn.h>

// Declares `next_NAME()`, which gives the replaced function, and starts the replacement. The
// look-up is made early because a signal handler may not make it, but another library's constructor
// may come earlier still.
#define INTERPOSE(Result, name, parameters)                                               \
  static void* const found_##name = dlsym(RTLD_NEXT, #name);                              \
  static auto next_##name() {                                                             \
    return (Result(*) parameters)(found_##name ? found_##name : dlsym(RTLD_NEXT, #name)); \
  }                                                                                       \
  extern "C" [[gnu::visibility("default")]] Result our_##name parameters asm(#name);      \
  Result our_##name parameters
