// Prints the CPU seconds of a plain N x N x N GEMM: the best of five.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char** argv) {
  int n = atoi(argv[argc - 1]);
  float *a = malloc(3 * sizeof(float) * n * n), *b = a + n * n;
  volatile float* c = b + n * n;
  for (int i = 0; i < 2 * n * n; ++i) a[i] = rand() % 5 - 2;
  double best = 1e9;
  for (int repeat = 0; repeat < 5; ++repeat) {
    clock_t start = clock();
    for (int i = 0; i < n; ++i)
      for (int j = 0; j < n; ++j) {
        float sum = 0;
        for (int k = 0; k < n; ++k) sum += a[i * n + k] * b[k * n + j];
        c[i * n + j] = sum;
      }
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    best = seconds < best ? seconds : best;
  }
  printf("%g\n", best);
}
