// The whole of an executable in which the emulator calls host functions. The toolchain that built
// them links it, because they may need a newer C library than Python has.
#include <dlfcn.h>

int main(int count, char** arguments) {
  int (*serve)(int, char**) = (int (*)(int, char**))dlsym(0, "pytest_kernels_serve_calls");
  return serve ? serve(count, arguments) : 127;
}
