// usage: program CASE [ARGS...]
#include <hip/hip_runtime.h>
#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void set(int* p, int at) { p[at] = 7; }
__global__ void spin(volatile int* p) {
  while (true) ++*p;
}

__attribute__((noinline)) void clear(int* p, size_t bytes) { hipMemset(p, 0, bytes); }

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return !strcmp(argv[1], name); };
  if (is("path")) return puts(argv[0]) < 0;
  int *out, got = 0;
  hipMalloc(&out, 4), clear(out, is("overfill") ? 5 : 4);
  set<<<1, 1>>>(out, is("overrun"));
  if (is("spin")) spin<<<1, 1>>>(out);
  hipMemcpy(&got, out, 4, hipMemcpyDeviceToHost);
  hipFree(out);
  printf("%d\n", got);
  for (int i = 2; i < argc; ++i) printf("<%s>\n", argv[i]);
  fflush(stdout);
  if (is("echo"))
    for (int c; (c = getchar()) != EOF && c != '\n';) putchar(c);
  if (is("crash")) raise(SIGSEGV);
  if (is("linger") || is("orphan")) {
    // The child leaves the session, so only an ancestor can find it.
    if (const int child = fork()) {
      printf("%d %d\n", getpid(), child), fflush(stdout);
      if (is("orphan")) return 0;
    } else {
      setsid();
    }
    while (true) pause();
  }
  return is("exit") ? atoi(argv[2]) : 0;
}
