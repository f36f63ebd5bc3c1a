// Prints the CPU seconds of a plain 256³ GEMM, or of a radix sort of 16.7 million keys: the best of
// five. usage: plain_loops gemm|sort
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kSide = 256, kKeys = 4352 * 3840 };

// These have external linkage, so the compiler must compute them. Their fixed sizes let it
// vectorise the GEMM at -O2.
float a[kSide][kSide], b[kSide][kSide], c[kSide][kSide];
unsigned keys[kKeys], spare[kKeys];

static void gemm(void) {
  for (int i = 0; i < kSide; ++i)
    for (int j = 0; j < kSide; ++j) {
      float sum = 0;
      for (int k = 0; k < kSide; ++k) sum += a[i][k] * b[k][j];
      c[i][j] = sum;
    }
}

static void sort(void) {
  unsigned *from = keys, *to = spare;
  for (int shift = 0; shift < 32; shift += 8) {
    unsigned starts[257] = {0}, *const sorted = to;
    for (int i = 0; i < kKeys; ++i) ++starts[(from[i] >> shift & 255) + 1];
    for (int digit = 0; digit < 256; ++digit) starts[digit + 1] += starts[digit];
    for (int i = 0; i < kKeys; ++i) to[starts[from[i] >> shift & 255]++] = from[i];
    to = from, from = sorted;
  }
}

int main(int argc, char** argv) {
  const int sorts = !strcmp(argv[argc - 1], "sort");
  double best = 1e9;
  for (int repeat = 0; repeat < 5; ++repeat) {
    for (int i = 0; sorts && i < kKeys; ++i) keys[i] = 2u * rand() + rand() % 2;
    for (int i = 0; i < kSide; ++i)
      for (int j = 0; j < kSide; ++j) a[i][j] = rand() % 5 - 2, b[i][j] = rand() % 5 - 2;
    clock_t start = clock();
    sorts ? sort() : gemm();
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    best = seconds < best ? seconds : best;
  }
  printf("%g\n", best);
}
