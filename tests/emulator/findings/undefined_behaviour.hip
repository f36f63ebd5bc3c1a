// Most kernels copy `x` to `y`, where x[i] is i. Some have undefined behaviour if `bug` is set.
#include <array>
#include <cmath>

#define T int(threadIdx.x)

struct Pair {
  int first[4], second[4];
};

// Subscripts

__global__ void leaves_row(const int* x, int* y, int bug) {
  __shared__ int tile[9][8];
  tile[T / 8][T % 8] = x[T];
  if (T < 8) tile[8][T] = 0;
  __syncthreads();
  y[T] = tile[T / 8][T % 8 + bug];  // at:leaves_row
}

__global__ void before_row(const int* x, int* y, int bug) {
  __shared__ int tile[8][8];
  tile[T / 8][T % 8] = x[T];
  __syncthreads();
  y[T] = tile[T / 8 + (bug && T == 7)][T % 8 - 8 * (bug && T == 7)];  // at:before_row
}

__global__ void leaves_row_by_data(const int* x, int* y, int bug) {
  __shared__ int tile[8][8], columns[64];
  tile[T / 8][T % 8] = x[T];
  columns[T] = bug ? x[T] : x[T] % 8;
  __syncthreads();
  y[63 - T] = tile[bug ? 0 : 7 - T / 8][columns[63 - T]];  // at:leaves_row_by_data
}

__global__ void leaves_member(const int* x, int* y, int bug) {
  __shared__ struct {
    int low[32], high[32];
  } halves;
  if (T < 32 + bug)
    halves.low[T] = x[T];  // at:leaves_member
  else
    halves.high[T - 32] = x[T];
  __syncthreads();
  y[T] = T < 32 ? halves.low[T] : halves.high[T - 32];
}

__global__ void leaves_last_member(const int* x, int* y, int bug) {
  const Pair* pairs = reinterpret_cast<const Pair*>(x);
  y[T] = pairs[0].second[T % (4 + bug)] - 4 - T % (4 + bug) + T;  // at:leaves_last_member
}

__global__ void leaves_local_row(const int* x, int* y, int bug) {
  int sums[2][2] = {};
  for (int i = 0; i < 2 + bug; ++i) sums[0][i] += x[T];  // at:leaves_local_row
  y[T] = sums[0][0];
}

__device__ void set(int& to, int value) { to = value; }

__global__ void binds_past_row(const int* x, int* y, int bug) {
  __shared__ int tile[65][1 + 1];
  set(tile[T][1 + bug], x[T]);  // at:binds_past_row
  y[T] = tile[T + bug][1 - bug];
}

__global__ void counts_past_row(const int* x, int* y, int bug) {
  __shared__ int counts[8][8];
  counts[T / 8][T % 8] = 0;
  __syncthreads();
  atomicAdd(&counts[0][T % (8 + bug)], 1);  // at:counts_past_row
  y[T] = x[T];
}

__device__ __noinline__ int column(int (*rows)[8], int i) {
  return rows[0][i];  // at:leaves_row_in_call
}

__global__ void leaves_row_in_call(const int* x, int* y, int bug) {
  __shared__ int tile[8][8];
  tile[T / 8][T % 8] = x[T];
  __syncthreads();
  y[T] = bug ? column(tile, T) : column(tile + T / 8, T % 8);
}

__global__ void constant_index(const int* x, int* y, int bug) {
  int values[4] = {x[T], 0, 0, 0};
  if (bug) values[4] = 1;  // at:constant_index
  y[T] = values[0];
}

__global__ void constant_lds_index(const int* x, int* y, int bug) {
  __shared__ int tile[8][8];
  tile[T / 8][T % 8] = x[T];
  __syncthreads();
  y[T] = x[T];
  if (bug && T == 8) y[T] = tile[0][8];  // at:constant_lds_index
}

__global__ void constant_row(const int* x, int* y, int bug) {
  __shared__ int cube[2][4][8];
  cube[T / 32][T / 8 % 4][T % 8] = x[T];
  __syncthreads();
  y[T] = x[T];
  if (bug && T / 8 == 4) y[T] = cube[0][4][T % 8];  // at:constant_row
}

__global__ void unrolled_too_far(const int* x, int* y, int bug) {
  int values[4] = {x[T], 0, 0, 0}, sum = 0;
  if (bug)
    for (int i = 0; i <= 4; ++i) sum += values[i];  // at:unrolled_too_far
  else
    for (int i = 0; i < 4; ++i) sum += values[i];
  y[T] = sum;
}

__global__ void refers_past_row(const int* x, int* y, int bug) {
  __shared__ int tile[65][2];
  int& element = tile[T][1 + bug];
  element = x[T];  // at:refers_past_row
  y[T] = tile[T + bug][1 - bug];
}

__global__ void binds_constant_index(const int* x, int* y, int bug) {
  int values[2] = {x[T], 0};
  const auto first = [](const int& a, const int& b) { return a; };
  y[T] = bug ? first(values[0], values[2]) : values[0];  // at:binds_constant_index
}

__global__ void copies_constant_index(const int* x, int* y, int bug) {
  __shared__ Pair pairs[2][32];
  pairs[T / 32][T % 32] = {};
  __syncthreads();
  Pair pair = {};
  if (bug) pair = pairs[0][32];  // at:copies_constant_index
  y[T] = x[T] + pair.first[0];
}

__global__ void chooses_past_row(const int* x, int* y, int bug) {
  __shared__ int tile[8][8];
  tile[T / 8][T % 8] = x[T];
  __syncthreads();
  y[T] = T == 7 ? tile[0][7 + bug] : tile[T / 8][T % 8];  // at:chooses_past_row
}

__global__ void leaves_std_array(const int* x, int* y, int bug) {
  std::array<std::array<int, 2>, 2> values = {0, x[T], x[T], 0};
  y[T] = values[0][1 + bug];  // at:leaves_std_array
}

template <int N> __device__ int total(const int* values) {
  int sum = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) sum += values[i];  // at:points_past_local
  return sum;
}

__global__ void points_past_local(const int* x, int* y, int bug) {
  int values[4] = {x[T], 0, 0, 0};
  y[T] = bug ? total<5>(values) : total<4>(values);
}

__global__ void counts_at_constant_index(const int* x, int* y, int bug) {
  __shared__ int counts[8][8];
  counts[T / 8][T % 8] = 0;
  __syncthreads();
  if (bug) atomicAdd(&counts[0][8], 1);  // at:counts_at_constant_index
  y[T] = x[T];
}

__global__ void steps_back_in_either_local(const int* x, int* y, int) {
  int longer[4] = {x[T], 0, 0, 0}, shorter[2] = {0, x[T]};
  const int* last = T % 2 ? longer + 3 : shorter + 1;
  y[T] = T % 2 ? last[-3] : last[0];
}

__global__ void holds_ends(const int* x, int* y, int) {
  __shared__ int tile[8][8];
  tile[T / 8][T % 8] = x[T];
  __syncthreads();
  int local[2] = {0, 0};
  const int &guarded = tile[0][T % 9], *end = &local[2], *next = &tile[0][8], *moved = &tile[0][8];
  moved += T - 8;
  int sum = (&tile[T / 8][8])[-1] - (T | 7) + end[-1] + (end - 2)[T % 2] + next[T - 8] - *moved;
  if (T % 9 < 8) sum += guarded - T % 9;
  y[T] = x[T] + sum;
}

__global__ void flattens(const int* x, int* y, int) {
  __shared__ int tile[8][8];
  (&tile[0][0])[T] = x[T];
  __syncthreads();
  const int* row = tile[0];
  y[T] = (row[T] + *(tile[0] + T) + reinterpret_cast<int*>(tile)[T] + *(&tile[0][0] + T)) / 4;
}

__global__ void forms_ends(const int* x, int* y, int) {
  __shared__ int tile[8][8];
  tile[T / 8][T % 8] = x[T];
  __syncthreads();
  int count = 0, local[3] = {1, 1, 1};
  for (const int* p = &tile[T / 8][0]; p != &tile[T / 8][8]; ++p) count += *p < x[T];
  for (const int* p = &tile[0][0]; p != &tile[8][0]; ++p) count += *p < T / 8 * 8;
  for (const int* p = local; p != &local[3 - (x[T] < 0)]; ++p) count += *p;
  for (int value : local) count -= value;
  y[T] = count;
}

__global__ void forms_ends_of_members(const int* x, int* y, int) {
  __shared__ struct {
    int before, tile[8][8], after;
  } all;
  all.tile[T / 8][T % 8] = x[T];
  __syncthreads();
  const auto* same = x[0] ? nullptr : &all;
  const int *end = &same->tile[8][0], *rest = &all.tile[T / 8 + 1][0];
  y[T] = end[T - 64] + rest[T % 8 - 8] - (&all.tile[7][8])[T - 64];
}

template <int N> struct Message {
  int length, words[N];
};
struct Flexible {
  int length, words[];
};

__global__ void has_flexible_members(const int* x, int* y, int) {
  const int i = max(T - 1, 0);
  const int sum = reinterpret_cast<const Message<1>*>(x)->words[i] +
                  reinterpret_cast<const Message<0>*>(x)->words[i] +
                  reinterpret_cast<const Flexible*>(x)->words[i];
  y[T] = T ? sum / 3 : 0;
}

__global__ void has_dynamic_rows(const int* x, int* y, int) {
  extern __shared__ int rows[][8];
  rows[T / 8][T % 8] = x[T];
  __syncthreads();
  y[T] = rows[T / 8][T % 8];
}

__global__ void loads_vectors(const int* x, int* y, int) {
  __shared__ __align__(16) int tile[8][8];
  if (T < 16) reinterpret_cast<int4*>(&tile[0][0])[T] = reinterpret_cast<const int4*>(x)[T];
  __syncthreads();
  if (T < 16) reinterpret_cast<int4*>(y)[T] = *reinterpret_cast<int4*>(&tile[T / 2][T % 2 * 4]);
}

__global__ void guards_subscripts(const int* x, int* y, int) {
  __shared__ int tile[8][8];
  tile[T / 8][T % 8] = x[T];
  __syncthreads();
  const int* row = tile[T];
  y[T] = T < 8 ? row[0] / 8 : x[T] < 8 ? tile[0][x[T]] : x[T];
}

// What the optimiser removes

__device__ int sign(int value) {  // at:missing_return
  if (value > 0) return 1;
  if (value == 0) return 0;
}

__global__ void missing_return(const int* x, int* y, int bug) { y[T] = x[T] * sign(x[T] - bug); }

__global__ void unreachable(const int* x, int* y, int bug) {
  if (x[T] - bug < 0) __builtin_unreachable();  // at:unreachable
  y[T] = x[T];
}

__global__ void infinite_integer(const int* x, int* y, int bug) {
  int mask = 0;
  if (bug) mask = -INFINITY;  // at:infinite_integer
  y[T] = x[T] + mask;
}

template <class Number> __device__ Number as(float value) {
  return value;  // at:infinite_argument
}

__global__ void infinite_argument(const int* x, int* y, int bug) {
  y[T] = max(bug ? as<int>(-INFINITY) : as<int>(-2147483648.f), x[T]);
}

__global__ void constant_divisor(const int* x, int* y, int bug) {
  int zero = 0;
  y[T] = bug ? x[T] / zero : x[T];  // at:constant_divisor
}

__global__ void unset_scalar(const int* x, int* y, int bug) {
  int value;  // at:unset_scalar
  if (x[T] >= bug) value = x[T];
  y[T] = value;
}

__device__ void get(const int* from, int& to, bool wanted) {
  if (wanted) to = *from;
}

__global__ void unset_through_reference(const int* x, int* y, int bug) {
  int value;  // at:unset_through_reference
  get(x + T, value, T >= bug);
  y[T] = value;
}

__global__ void unset_accumulators(const int* x, int* y, int bug) {
  float sums[2];  // at:unset_accumulators
  sums[0] = 0;
  if (!bug) sums[1] = 0;
  for (int i = 0; i < 2; ++i) sums[i] += x[T];
  y[T] = (sums[0] + sums[1]) / 2;
}

__global__ void unset_member(const int* x, int* y, int bug) {
  struct {
    int value, offset;
  } item;  // at:unset_member
  item.value = x[T];
  if (!bug) item.offset = 0;
  y[T] = item.value + item.offset;
}

__global__ void unset_flag(const int* x, int* y, int bug) {
  bool skips;
  if (!bug) skips = false;
  if (!skips) y[T] = x[T];  // at:unset_flag
}

__global__ void unset_pointer(const int* x, int* y, int bug) {
  const int* from;
  if (T >= bug) from = x;
  y[T] = from[T];  // at:unset_pointer
}

__global__ void unset_in_later_iteration(const int* x, int* y, int bug) {
  for (int i = 0; i < x[2]; ++i) {
    int value;  // at:unset_in_later_iteration
    if (i == 0 || !bug) value = x[T];
    y[T] = value;
  }
}

__global__ void never_writes_lds(const int* x, int* y, int bug) {
  __shared__ int offsets[64];
  y[T] = x[T];
  if (bug) y[T] += offsets[T];  // at:never_writes_lds
}

__global__ void writes_lds_in_lambda(const int* x, int* y, int) {
  __shared__ int values[64];
  [=] { values[T] = x[T]; }();
  y[T] = values[T];
}

__global__ void mixes_constants_into_vector(const int* x, int* y, int) {
  typedef int Vector __attribute__((ext_vector_type(4)));
  const Vector vector = {0, 8, 16, x[T]};
  y[T] = vector.x + vector.w;
}

__global__ void sets_where_it_uses(const int* x, int* y, int) {
  int value, spare[4];
  if (x[T] % 2) value = spare[x[T] % 4] = x[T];
  __syncthreads();
  y[T] = T % 2 ? (value + spare[T % 4]) / 2 : T;
}

__global__ void copies_unset_members(const int* x, int* y, int) {
  __shared__ Pair pairs[64];
  Pair mine;
  mine.second[1] = x[T];
  pairs[T] = mine;
  __syncthreads();
  const Pair other = pairs[63 - T];
  y[63 - T] = other.second[1];
}

__global__ void fills_in_parts(const int* x, int* y, int) {
  union {
    unsigned char bytes[4];
    int word;
  } parts;
  struct {
    unsigned low : 3, high : 5, spare : 4;
  } fields;
  typedef int Vector __attribute__((ext_vector_type(4)));
  Vector vector;
  int4 four;
  for (int i = 0; i < 4; ++i) parts.bytes[i] = x[T] >> 8 * i;
  fields.low = parts.word, fields.high = parts.word >> 3;
  vector.y = fields.high * 8 + fields.low;
  four.z = vector.y;
  y[T] = four.z;
}

__global__ void shares_bit_fields(const int* x, int* y, int) {
  struct Fields {
    unsigned char value : 6, spare : 1;
  } mine;
  __shared__ Fields copied[64], written[64];
  mine.value = x[T];
  copied[T] = mine;
  written[T].value = x[T];
  __syncthreads();
  y[63 - T] = copied[63 - T].value & written[63 - T].value;
}

__global__ void sets_in_assembly(const int* x, int* y, int) {
  int value;
  asm("v_mov_b32 %0, %1" : "=v"(value) : "v"(x[T]));
  y[T] = value;
}

// Shifts

__global__ void wide_shift(const int* x, int* y, int bug) {
  y[T] = x[T] * (0 != 1u << T % (32 + bug));  // at:wide_shift
}

__global__ void negative_shift(const int* x, int* y, int bug) {
  y[T] = (long long)x[T] >> (x[0] - bug);  // at:negative_shift
}

__global__ void constant_shift(const int* x, int* y, int bug) {
  int bits = 32;
  y[T] = x[T] & (bug ? (1u << bits) - 1 : ~0u);  // at:constant_shift
}

__global__ void shifts_by_long(const int* x, int* y, int bug) {
  y[T] = x[T] << ((long long)bug << 32);  // at:shifts_by_long
}

__global__ void shifts_vector(const int* x, int* y, int bug) {
  int2 pair = make_int2(x[T], 0);
  pair >>= make_int2(32 * bug, 0);  // at:shifts_vector
  y[T] = pair.x;
}

__global__ void discards_wide_shifts(const int* x, int* y, int) {
  const unsigned low = 1u << x[T], high = 1u << (x[T] - 32);
  y[T] = T < 32 ? __ffs(low) - 1 : __ffs(high) + 31;
}

__global__ void shifts_within_range(const int* x, int* y, int) {
  const unsigned n = x[T];
  const unsigned char byte = 1;
  const unsigned left = 1u << (n & 31) | 1u >> (-n & 31), funnel = __funnelshift_l(1, 1, n);
  y[T] = __ffsll(1ull << n) - 1 + (left != funnel) + (byte << n % 31 != 1 << n % 31);
}

// Shuffles

__global__ void shuffles_from_exited(const int* x, int* y, int bug) {
  y[T] = x[T];
  if (bug && T % 2) return;
  y[T] += __shfl_xor(0 * x[T] + x[0], 1);  // at:shuffles_from_exited
}

__global__ void shuffles_from_inactive(const int* x, int* y, int bug) {
  double value = x[T];
  if (T % 16 >= bug) value += __shfl(double(x[0]), 0, 16);  // at:shuffles_from_inactive
  y[T] = value;
}

__global__ void branches_on_shuffle(const int* x, int* y, int bug) {
  y[T] = x[T];
  if (T >= bug && __shfl_up(x[T], 1) < 0) y[T] = 0;  // at:branches_on_shuffle
}

__global__ void discards_absent_lanes(const int* x, int* y, int) {
  y[T] = x[T];
  if (T >= 20) return;
  int sum = x[T];
  for (int d = 16; d; d /= 2) {
    const int other = __shfl_down(sum, d);
    if (T + d < 20) sum += other;
  }
  if (T == 0) y[0] = sum - 190;
}

__global__ void reduces_part_of_a_wave(const int* x, int* y, int) {
  y[T] = x[T];
  if (T >= 16) return;
  float best = x[T];
  int index = T;
  for (int d = 8; d; d /= 2) {
    const float other = __shfl_down(best, d);
    const int where = __shfl_down(index, d);
    if (other > best || (other == best && where < index)) best = other, index = where;
  }
  if (T == 0) y[0] = index - 15;
}

__global__ void broadcasts(const int* x, int* y, int) {
  int first;
  if (T % 32 == 0) first = x[T];
  y[T] = __shfl(first, 0, 32) + T % 32;
}

__global__ void permutes_from_exited(const int* x, int* y, int) {
  y[T] = x[T];
  if (T % 2) return;
  y[T] += __builtin_amdgcn_ds_bpermute(4 * (T + 1), x[T]);
}

// Other kernels

// Its subscript comes from LDS, so the whole checked kernel runs. It adds `x` to `y`, and prints.
__global__ void has_effects(const int* x, int* y, int) {
  __shared__ int tile[8][8], columns[64];
  tile[T / 8][T % 8] = x[T];
  columns[63 - T] = 7 - x[T] % 8;
  __syncthreads();
  atomicAdd(&y[T], tile[T / 8][columns[T]]);
  if (T == 0) printf("once\n");
}

__global__ void follows(const int* x, int* y, int) {
  if (x[T] >= 0) y[T] = x[T];
}

__global__ void leaves_row_in_last_block(const int* x, int* y, int) {
  __shared__ int tile[2][8];
  tile[0][blockIdx.y] = x[0];
}
