// Prints the frames of a launch, as the stand-in would record them. The linker sends the calls that
// surround a launch to these two functions.
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>

extern "C" int __wrap___cudaPushCallConfiguration() { return 0; }

extern "C" __attribute__((noinline)) int __wrap___cudaPopCallConfiguration() {
  void* frames[16];
  Dl_info in;
  for (int i = 1, n = backtrace(frames, 16); i < n && dladdr(frames[i], &in); ++i)
    printf("%s %td\n", in.dli_fname, (char*)frames[i] - (char*)in.dli_fbase - 1);
  return 1;
}

template <class T, int N> __global__ void set(T* p) { p[N] = 7; }
template <class T> __attribute__((noinline)) void launch(T* p) { set<T, 1><<<1, 1>>>(p); }
int main() { launch<int>(nullptr); }
