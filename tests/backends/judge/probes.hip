// Small kernels whose results both vendors define. Each PUT is one row of the recording, known by
// its text, with a value for each of the block's threads.
//
// Left out, since C++ or the vendors leave them open: the bits of a NaN, the sign of fmin's zero,
// a float out of an integer's range, division by zero, signed overflow, overlong shifts, a product
// and a sum that the compiler may fuse, approximate functions, and a shuffle from an idle lane.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#include <pytest_kernels/dtypes.h>

using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
constexpr int kThreads = 256;

template <class T> __device__ u64 bits(T value) { return u64(value); }
__device__ u64 bits(float value) { return value != value ? ~0ull : __float_as_uint(value); }
__device__ u64 bits(double value) { return value != value ? ~0ull : __double_as_longlong(value); }
__device__ u64 bits(__half value) { return bits(__half2float(value)); }
template <class T> __device__ T within(T value, double low, double high) {
  return value > low && value < high ? value : T(0);
}

#define PUT(...) (out[threadIdx.x] = bits(__VA_ARGS__), out += kThreads)
#define OPERANDS(T)    \
  int t = threadIdx.x; \
  T a = in[t], b = in[kThreads + t], c = in[2 * kThreads + t]

__global__ void fp32(const float* in, u64* out) {
  OPERANDS(float);
  PUT(a + b);
  PUT(a - b);
  PUT(a * b);
  PUT(a / b);
  PUT(fmaf(a, b, c));
  PUT(sqrtf(a));
  PUT(fminf(a, b) + 0.f);
  PUT(fmaxf(a, b) + 0.f);
  PUT(copysignf(a, b == b ? b : 1.f));
  PUT(fmodf(a, b));
  PUT(ldexpf(a, t - 150));
  PUT(rintf(a));
  PUT(roundf(a));
  PUT(floorf(a));
  PUT(ceilf(a));
  PUT(truncf(a));
  PUT((a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | !(a >= b) << 4);
  PUT(bool(isnan(a)) | bool(isinf(a)) << 1 | bool(isfinite(a)) << 2);
  PUT(double(a));
  PUT(int(within(a, -0x1p31, 0x1p31)));
  PUT(u32(within(a, -1, 0x1p32)));
  PUT(i64(within(a, -0x1p63, 0x1p63)));
  PUT(u64(within(a, -1, 0x1p64)));
  PUT(__float2int_rn(within(a, -0x1p31, 0x1p31)));
  PUT(__float2int_rd(within(a, -0x1p31, 0x1p31)));
  PUT(__float2int_ru(within(a, -0x1p31, 0x1p31)));
  PUT(__float2half(a));
  PUT(float(pk::bf16(a)));
  // HIP's releases differ on what an infinity becomes, and 6.4 shifts a tiny value by 64 or more.
  float tame = isinf(a) || fabsf(a) < 0x1p-40f ? 0 : a;
  PUT(float(pk::fp8(tame)));
  PUT(float(pk::bf8(tame)));
}

__global__ void directed(const float* in, u64* out) {
  OPERANDS(float);
  PUT(__float2half_rz(a));
  PUT(__float2half_ru(a));
  PUT(__float2half_rd(a));
}

__global__ void fp64(const double* in, u64* out) {
  OPERANDS(double);
  PUT(a + b);
  PUT(a * b);
  PUT(a / b);
  PUT(fma(a, b, c));
  PUT(sqrt(a));
  PUT(fmin(a, b) + 0.);
  PUT(rint(a));
  PUT(round(a));
  PUT(floor(a));
  PUT(float(a));
  PUT(int(within(a, -0x1p31, 0x1p31)));
  PUT(i64(within(a, -0x1p63, 0x1p63)));
  PUT(u64(within(a, -1, 0x1p64)));
}

__global__ void fp16(const __half* in, u64* out) {
  OPERANDS(__half);
  PUT(a);
  PUT(__hadd(a, b));
  PUT(__hsub(a, c));
  PUT(__hmul(a, b));
  PUT(__hfma(a, b, c));
  PUT(__hlt(a, b) | __heq(a, b) << 1 | __hge(a, b) << 2);
  PUT(hrint(a));
  PUT(hfloor(a));
  PUT(__high2half(__hadd2(__halves2half2(a, b), __halves2half2(b, c))));
  PUT(__low2half(__hfma2(__halves2half2(c, b), __halves2half2(b, c), __halves2half2(a, a))));
}

__global__ void int32(const u32* in, u64* out) {
  OPERANDS(u32);
  int x = a, y = b, divisor = y == 0 || y == -1 ? 3 : y;
  PUT(a * b + c);
  PUT(a / (b ? b : 7));
  PUT(a % (b ? b : 7));
  PUT(x / divisor);
  PUT(x % divisor);
  PUT(x / 7);
  PUT(x % -8);
  PUT(a << (b & 31));
  PUT(a >> (b & 31));
  PUT(x >> (b & 31));
  PUT(a << (b & 31) | a >> (-b & 31));
  PUT(min(x, y));
  PUT(max(a, b));
  PUT(a + b < a ? ~0u : a + b);
  PUT(__mulhi(x, y));
  PUT(__umulhi(a, b));
  PUT(__mul24(x % 40000, y % 40000));
  PUT(u32(__umul24(a, b)));  // HIP's returns an int
  PUT(__popc(a));
  PUT(__clz(x));
  PUT(__ffs(x));
  PUT(__brev(a));
  PUT(__byte_perm(a, b, c & 0x7777));
  PUT(__funnelshift_l(a, b, c));
  PUT(__funnelshift_r(a, b, c));
  PUT(int8_t(a) * int16_t(b));
  PUT(uint8_t(a + b) >> 1);
  PUT(float(x));
  PUT(float(a));
  PUT(__int2half_rn(x >> 14));
}

__global__ void int64(const u64* in, u64* out) {
  OPERANDS(u64);
  i64 x = a, y = b, divisor = y == 0 || y == -1 ? 3 : y;
  PUT(a * b + c);
  PUT(a / (b ? b : 7));
  PUT(x / divisor);
  PUT(x % divisor);
  PUT(a << (b & 63));
  PUT(x >> (b & 63));
  PUT(x < y ? x : y);
  PUT(__mul64hi(x, y));
  PUT(__umul64hi(a, b));
  PUT(__popcll(a));
  PUT(__clzll(x));
  PUT(__ffsll(x));
  PUT(__brevll(a));
  PUT(float(x));
  PUT(float(a));
  PUT(double(x));
  PUT(double(a));
}

__device__ u32 scan(u32 value) {
  for (int step = 1; step < warpSize; step *= 2) {
    u32 below = __shfl_up(value, step);
    if (threadIdx.x % warpSize >= step) value += below;
  }
  return value;
}

__global__ void lanes(const u32* in, u64* out) {
  OPERANDS(u32);
  PUT(__lane_id() + 100 * warpSize);
  PUT(__shfl(a, 5));
  PUT(__shfl(a, b & 31));
  PUT(__shfl(a, b & 7, 8));
  PUT(__shfl(a, 37));
  PUT(__shfl_up(a, 3));
  PUT(__shfl_up(a, 5, 16));
  PUT(__shfl_down(a, 3));
  PUT(__shfl_down(a, b & 7, 8));
  PUT(__shfl_xor(a, 21));
  PUT(__shfl_xor(a, 3, 4));
  PUT(__shfl_xor(a, 8, 8));
  PUT(__shfl_down(u64(a) << 32 | b, 17));
  PUT(__shfl_xor(double(a) / 3, 1));
  PUT(scan(a));
  PUT(__ballot(c & 1));
  PUT(__any(c % 37 == 0));
  PUT(__all(c % 37 != 0));
  PUT(__syncthreads_count(c & 1));
  PUT(bool(__syncthreads_and(c != 0)));
  PUT(bool(__syncthreads_or(c == 1)));
}

// What sixteen cells hold once every thread has applied `change` to one of them.
template <class T, class Change> __device__ T settled(T* cells, T start, u32 pick, Change change) {
  if (threadIdx.x < 16) cells[threadIdx.x] = start;
  __syncthreads();
  change(cells + pick % 16);
  __syncthreads();
  T result = cells[threadIdx.x % 16];
  __syncthreads();
  return result;
}
#define IN(cells, T, start, ...) settled<T>((T*)cells, start, c, [&](T* p) { __VA_ARGS__; })

__device__ u64 global[16];

__global__ void atomics(const u32* in, u64* out) {
  OPERANDS(u32);
  __shared__ u64 lds[16];
  PUT(IN(lds, u32, 0, atomicAdd(p, a)));
  PUT(IN(lds, u32, 9, atomicSub(p, a)));
  PUT(IN(lds, int, 0, atomicMin(p, int(a))));
  PUT(IN(lds, u32, 0, atomicMax(p, a)));
  PUT(IN(lds, u32, 0, atomicXor(p, a)));
  PUT(IN(lds, u32, 0, atomicInc(p, 4)));
  PUT(IN(lds, float, 0, atomicAdd(p, float(a % 999))));
  PUT(IN(lds, u64, 0, atomicAdd(p, u64(a) * b)));
  PUT(IN(global, int, 0, atomicMax(p, int(a))));
  PUT(IN(global, u32, ~0u, atomicMin(p, a)));
  PUT(IN(global, u32, ~0u, atomicAnd(p, ~(1u << a % 32))));
  PUT(IN(global, u32, 0, atomicOr(p, 1u << a % 32)));
  PUT(IN(global, u32, 9, atomicDec(p, 6)));
  PUT(IN(global, u64, 0, atomicMax(p, u64(a) * b)));
  PUT(IN(global, double, 0, atomicAdd(p, double(a))));
  PUT(IN(global, float, 0, atomicMax(p, float(int(a)))));
  PUT(IN(global, u32, 1, for (u32 o = 0, s; (s = atomicCAS(p, o, o * (a | 1))) != o;) o = s));
}

__device__ u32 collatz_steps(u32 value) {
  u32 steps = 0;
  for (; value > 1; ++steps) value = value & 1 ? 3 * value + 1 : value / 2;
  return steps;
}

__device__ u32 tangle(u32 a, u32 b) {
  u32 sum = 0;
  for (u32 i = 0; i < a % 13; ++i) {
    if ((b >> i & 3) == 0) continue;
    for (u32 j = i; j < b % 11; ++j) {
      if ((a >> j & 7) == 5) break;
      if (sum % 97 == 96) return ~sum;
      switch ((a + j) % 5) {
        case 0: sum += j; [[fallthrough]];
        case 1: sum = sum * 31 + b; break;
        case 3: sum ^= a >> i; break;
        default: sum -= i;
      }
    }
  }
  return sum;
}

__device__ u32 sorted_digits(u32 value, u32 pick) {
  u32 digits[8];
  for (int i = 0; i < 8; ++i) {
    int at = i;
    u32 digit = value >> 4 * i & 15;
    for (; at > 0 && digits[at - 1] > digit; --at) digits[at] = digits[at - 1];
    digits[at] = digit;
  }
  return digits[pick % 8];
}

__device__ u64 ballots_as_lanes_leave(u32 rounds) {
  u64 history = 0;
  // CUDA does not promise which lanes are active together, and unrolling regroups them.
#pragma unroll 1
  for (u32 round = 0; round < rounds; ++round) history = history * 1000003 + __ballot(1);
  return history;
}

__global__ void divergence(const u32* in, u64* out) {
  OPERANDS(u32);
  PUT(collatz_steps(a % 5000));
  PUT(__shfl_xor(collatz_steps(b % 5000), 7));
  PUT(tangle(a, b));
  PUT(__ballot(tangle(b, c) & 1));
  PUT(sorted_digits(a, b));
  PUT(a & 1 ? __ballot(b & 2) : 0);
  PUT(t % 32 < 16 ? __shfl_xor(a, 5) : b);
  PUT(ballots_as_lanes_leave(c % 6));
}
