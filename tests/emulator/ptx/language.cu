// C++ that makes nvcc use each part of PTX's syntax. Thread i writes y[i].
struct Big {
  char c;
  double d;
  int a[9];
  short s;
};
struct Base {
  __device__ virtual int apply(int x) const { return x + 1; }
};
struct Derived : Base {
  __device__ int apply(int x) const override { return 2 * x; }
};

__device__ int table[3] = {10, 20, 30};
__device__ int* pointers[2] = {&table[1], &table[2]};
__constant__ int offsets[2] = {-5, 7};

__device__ __noinline__ Big scaled(Big big, char factor, int index) {
  big.a[index] *= factor;
  big.c += factor;
  return big;
}
__device__ __noinline__ int dispatch(const Base& object, int x) { return object.apply(x); }
__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__global__ void calls(const int* x, int* y) {
  const int i = threadIdx.x;
  Big big{3, 0.5, {1, 2, 3, 4, 5, 6, 7, 8, 9}, 4};
  const Big result = scaled(big, char(x[i]), i & 7);
  Base base;
  Derived derived;
  y[i] = result.a[i & 7] + result.c + dispatch(i & 1 ? derived : base, x[i]) + fibonacci(i & 7);
}

__global__ void variables(const int* x, int* y) {
  const int i = threadIdx.x;
  y[i] = *pointers[i & 1] + offsets[x[i] & 1];
}

// The two values swap in each iteration, so each phi is the other's source.
__global__ void loops(const int* x, int* y) {
  int a = 1, b = 2, total = 0;
#pragma unroll 1
  for (int n = 0; n < x[threadIdx.x]; ++n) {
#pragma unroll 1
    for (int k = 0; k < n; ++k) total += a;
    const int old = a;
    a = b, b = old;
  }
  y[threadIdx.x] = total * 10 + a;
}

// Each use declares the same register and label.
__device__ int count_down(int n) {
  int steps = 0;
  asm("{ .reg .pred p; .reg .s32 t;\n mov.s32 t, %1; // a comment with a }\n"
      "again: setp.gt.s32 p, t, 2 * 0; @p add.s32 %0, %0, 0x3U; sub.s32 t, t, 1; @p bra again; }"
      : "+r"(steps)
      : "r"(n));
  return steps;
}
__global__ void scopes(const int* x, int* y) {
  y[threadIdx.x] = count_down(x[threadIdx.x]) + count_down(2);
}

__global__ void unset(const int* x, int* y) {
  int value;
  asm("{ .reg .pred p; .reg .s32 t; setp.gt.s32 p, %1, 0; @p mov.s32 t, 1; mov.s32 %0, t; }"
      : "=r"(value)
      : "r"(x[threadIdx.x]));
  y[threadIdx.x] = value;
}

__global__ void misaligned(const int* x, int* y) {
  y[threadIdx.x] =
      int(*reinterpret_cast<const volatile long long*>(x + 1) & 1) ? 1 : 2;  // misaligned
}

__global__ void unknown(const int* x, int*) {
  if (x[threadIdx.x] > 99) asm volatile("pmevent 1;");
}
