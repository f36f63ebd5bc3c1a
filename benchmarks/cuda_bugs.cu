// Bugs that CUDA programmers often make, each beside its correction. compute_sanitizer.py runs
// them.
//
//   cuda_bugs wrong CASE     runs one with its bug
//   cuda_bugs right [CASE]   runs the correction of one, or of all
//
// No kernel waits in a loop, so none can hang a GPU.

#include <cuda_pipeline.h>

#include <cstdio>
#include <cstring>
#include <numeric>
#include <vector>

constexpr int BLOCK = 256, BLOCKS = 4, N = BLOCK * BLOCKS;
constexpr unsigned ALL_LANES = 0xffffffff;

// Device memory that holds 0, 1, 2 and so on, or that nothing has written.
struct Ints {
  enum Contents { counting, zeros, unwritten };

  explicit Ints(int count, Contents contents = counting) : count(count) {
    cudaMalloc(&data, count * sizeof(int));
    std::vector<int> values(count);
    if (contents == counting) std::iota(values.begin(), values.end(), 0);
    if (contents != unwritten)
      cudaMemcpy(data, values.data(), count * sizeof(int), cudaMemcpyHostToDevice);
  }
  Ints(const Ints&) = delete;
  ~Ints() { cudaFree(data); }

  std::vector<int> read() const {
    std::vector<int> values(count);
    cudaMemcpy(values.data(), data, count * sizeof(int), cudaMemcpyDeviceToHost);
    return values;
  }

  template <class Expected> bool holds(Expected expected) const {
    std::vector<int> values = read();
    for (int i = 0; i < count; ++i)
      if (values[i] != expected(i)) return false;
    return true;
  }

  int* data;
  int count;
};

struct Stream {
  Stream() { cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking); }
  ~Stream() { cudaStreamDestroy(handle); }
  cudaStream_t handle;
};

constexpr int sum_below(int n) { return n * (n - 1) / 2; }
int doubled(int i) { return 2 * i; }
int reversed_in_block(int i) { return i / BLOCK * BLOCK + BLOCK - 1 - i % BLOCK; }
__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void twice(const int* in, int* out, int n) {
  int i = thread_index();
  if (i < n) out[i] = 2 * in[i];
}

// Bounds and pointers

template <bool Bug> __global__ void twice_in_place(int* data, int n) {
  int i = thread_index();
  if (Bug || i < n) data[i] *= 2;
}

template <bool Bug> bool missing_guard() {
  Ints data(1000);
  twice_in_place<Bug><<<BLOCKS, BLOCK>>>(data.data, data.count);
  return data.holds(doubled);
}

template <bool Bug> __global__ void differences(const int* in, int* out) {
  int i = thread_index();
  out[i] = Bug || i > 0 ? in[i] - in[i - 1] : 0;
}

template <bool Bug> bool halo_before_start() {
  Ints out(N), in(N);
  differences<Bug><<<BLOCKS, BLOCK>>>(in.data, out.data);
  return out.holds([](int i) { return int(i > 0); });
}

__global__ void first_column(const int* matrix, int pitch, int* out) {
  out[threadIdx.x] = matrix[threadIdx.x * pitch];
}

template <bool Bug> bool pitch_in_bytes() {
  Ints matrix(2 * N), other(4 * N), out(2);
  first_column<<<1, 2>>>(matrix.data, Bug ? N * sizeof(int) : N, out.data);
  return out.holds([](int i) { return i * N; });
}

template <bool Bug> bool overrun_within_pool() {
  Ints in(N), pool(2 * N, Ints::zeros);
  twice<<<BLOCKS, BLOCK>>>(in.data, pool.data, Bug ? 1001 : 1000);
  return pool.holds([](int i) { return i < 1000 ? 2 * i : 0; });
}

template <bool Bug> __global__ void two_tiles(const int* in, int* out, int width) {
  __shared__ int halo[Bug ? BLOCK : BLOCK + 1], weights[BLOCK];
  int t = threadIdx.x;
  for (int i = t; i <= width; i += BLOCK) halo[i] = in[i];
  __syncthreads();
  weights[t] = 1;
  __syncthreads();
  out[t] = halo[t + 1] * weights[width - 1 - t];
}

template <bool Bug> bool shared_array_too_small() {
  Ints in(N), out(BLOCK);
  two_tiles<Bug><<<1, BLOCK>>>(in.data, out.data, BLOCK);
  return out.holds([](int i) { return i + 1; });
}

__global__ void reverse_dynamic(int* data) {
  extern __shared__ int dynamic[];
  dynamic[threadIdx.x] = data[thread_index()];
  __syncthreads();
  data[thread_index()] = dynamic[BLOCK - 1 - threadIdx.x];
}

template <bool Bug> bool shared_size_in_elements() {
  Ints data(N);
  reverse_dynamic<<<BLOCKS, BLOCK, Bug ? BLOCK : BLOCK * sizeof(int)>>>(data.data);
  return data.holds(reversed_in_block);
}

template <bool Bug> __global__ void private_counts(const int* in, int* out, int n) {
  int counts[Bug ? 8 : 9] = {};
  for (int i = 0; i < n; ++i) ++counts[in[i] % 9];
  out[threadIdx.x] = counts[threadIdx.x % 8];
}

template <bool Bug> bool local_array_too_small() {
  Ints in(N), out(32);
  private_counts<Bug><<<1, 32>>>(in.data, out.data, 90);
  return out.holds([](int) { return 10; });
}

__global__ void copy_vectors(const int* in, int* out) {
  reinterpret_cast<int4*>(out)[threadIdx.x] = reinterpret_cast<const int4*>(in)[threadIdx.x];
}

template <bool Bug> bool misaligned_vector() {
  constexpr int row = Bug ? 130 : 132;
  Ints in(N), out(128);
  copy_vectors<<<1, 32>>>(in.data + row, out.data);
  return out.holds([](int i) { return row + i; });
}

template <bool Bug> bool use_after_free() {
  Ints out(N), kept(N);
  const int* in = Bug ? Ints(N).data : kept.data;
  twice<<<BLOCKS, BLOCK>>>(in, out.data, N);
  return out.holds(doubled);
}

template <bool Bug> bool freed_in_other_stream() {
  Ints out(N);
  Stream owner, user;
  int* scratch;
  cudaMallocAsync(&scratch, N * sizeof(int), owner.handle);
  cudaMemsetAsync(scratch, 0, N * sizeof(int), owner.handle);
  cudaDeviceSynchronize();
  twice<<<BLOCKS, BLOCK, 0, user.handle>>>(scratch, out.data, N);
  cudaFreeAsync(scratch, Bug ? owner.handle : user.handle);
  cudaDeviceSynchronize();
  return out.holds([](int) { return 0; });
}

struct Span {
  const int* data;
};

__global__ void twice_span(const Span* in, int* out) {
  out[thread_index()] = 2 * in->data[thread_index()];
}

template <bool Bug> bool shallow_copy() {
  Ints in(N), out(N);
  std::vector<int> host = in.read();
  Span span{Bug ? host.data() : in.data}, *copy;
  cudaMalloc(&copy, sizeof span);
  cudaMemcpy(copy, &span, sizeof span, cudaMemcpyHostToDevice);
  twice_span<<<BLOCKS, BLOCK>>>(copy, out.data);
  cudaFree(copy);
  return out.holds(doubled);
}

template <bool Bug> __global__ void sum_on_heap(int* out, int n) {
  volatile int* values = static_cast<int*>(malloc(Bug ? n : n * sizeof(int)));
  int sum = 0;
  for (int i = 0; i < n; ++i) values[i] = i;
  for (int i = 0; i < n; ++i) sum += values[i];
  *out = sum;
  free(const_cast<int*>(values));
}

template <bool Bug> bool device_malloc_too_small() {
  Ints out(1);
  sum_on_heap<Bug><<<1, 1>>>(out.data, 64);
  return out.holds([](int) { return sum_below(64); });
}

template <bool Bug> __global__ void twice_texture(cudaTextureObject_t in, int* out, int n) {
  int i = thread_index();
  if (Bug || i < n) out[i] = 2 * tex1Dfetch<int>(in, i);
}

template <bool Bug> bool missing_guard_with_texture() {
  Ints in(N), out(1000);
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear = {in.data, cudaCreateChannelDesc<int>(), N * sizeof(int)};
  cudaTextureDesc description{};
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &description, nullptr);
  twice_texture<Bug><<<BLOCKS, BLOCK>>>(texture, out.data, out.count);
  bool is_right = out.holds(doubled);
  cudaDestroyTextureObject(texture);
  return is_right;
}

// Calls of the runtime

template <bool Bug> bool leak() {
  Ints out(N);
  int* scratch;
  cudaMalloc(&scratch, N * sizeof(int));
  cudaMemset(scratch, 0, N * sizeof(int));
  twice<<<BLOCKS, BLOCK>>>(scratch, out.data, N);
  if (!Bug) cudaFree(scratch);
  return out.holds([](int) { return 0; });
}

template <bool Bug> bool block_too_large() {
  Ints in(2 * N), out(2 * N);
  twice<<<Bug ? 1 : 2, Bug ? 2 * N : N>>>(in.data, out.data, 2 * N);
  return out.holds(doubled);
}

template <bool Bug> bool shared_size_without_opt_in() {
  constexpr int bytes = 64 << 10;
  Ints data(N);
  cudaFuncSetAttribute(reverse_dynamic, cudaFuncAttributeMaxDynamicSharedMemorySize,
                       Bug ? 48 << 10 : bytes);
  reverse_dynamic<<<BLOCKS, BLOCK, bytes>>>(data.data);
  return data.holds(reversed_in_block);
}

__constant__ int factor;

__global__ void scale(int* data) { data[thread_index()] *= factor; }

template <bool Bug> bool ignored_error() {
  Ints data(N);
  int two = 2;
  if (Bug) cudaMemcpyToSymbol("factor", &two, sizeof two);
  if (!Bug) cudaMemcpyToSymbol(factor, &two, sizeof two);
  scale<<<BLOCKS, BLOCK>>>(data.data);
  return data.holds(doubled);
}

// Uninitialised memory

__global__ void count_atomically(const int* in, int* bins) {
  atomicAdd(&bins[in[thread_index()] % 16], 1);
}

template <bool Bug> bool bins_not_cleared() {
  Ints in(N), bins(16, Bug ? Ints::unwritten : Ints::zeros);
  count_atomically<<<BLOCKS, BLOCK>>>(in.data, bins.data);
  return bins.holds([](int) { return N / 16; });
}

template <bool Bug> bool memset_in_elements() {
  Ints in(N, Ints::unwritten), out(N);
  cudaMemset(in.data, 0, Bug ? N : N * sizeof(int));
  twice<<<BLOCKS, BLOCK>>>(in.data, out.data, N);
  return out.holds([](int) { return 0; });
}

template <bool Bug> bool grid_rounded_down() {
  Ints in(1000), out(1000, Ints::unwritten);
  twice<<<(Bug ? 1000 : 1000 + BLOCK - 1) / BLOCK, BLOCK>>>(in.data, out.data, 1000);
  return out.holds(doubled);
}

__device__ int sum_tile(int* tile) {
  for (int step = BLOCK / 2; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) tile[threadIdx.x] += tile[threadIdx.x + step];
  }
  __syncthreads();
  return tile[0];
}

template <bool Bug> __global__ void sum_part(const int* in, int* out, int n) {
  __shared__ int tile[BLOCK];
  if (threadIdx.x < n)
    tile[threadIdx.x] = in[threadIdx.x];
  else if (!Bug)
    tile[threadIdx.x] = 0;
  int sum = sum_tile(tile);
  if (threadIdx.x == 0) *out = sum;
}

template <bool Bug> bool shared_tail_not_cleared() {
  Ints in(N), out(1);
  sum_part<Bug><<<1, BLOCK>>>(in.data, out.data, 200);
  return out.holds([](int) { return sum_below(200); });
}

template <bool Bug> __global__ void sum_serially(const int* in, int* out, int n) {
  int sum;
  if (!Bug) sum = 0;
  for (int i = 0; i < n; ++i) sum += in[i];
  *out = sum;
}

template <bool Bug> bool accumulator_not_set() {
  Ints in(N), out(1);
  sum_serially<Bug><<<1, 1>>>(in.data, out.data, 100);
  return out.holds([](int) { return sum_below(100); });
}

// Races in shared memory

template <bool Bug> __global__ void reverse(int* data) {
  __shared__ int tile[BLOCK];
  tile[threadIdx.x] = data[thread_index()];
  if (!Bug) __syncthreads();
  data[thread_index()] = tile[BLOCK - 1 - threadIdx.x];
}

template <bool Bug> bool no_barrier_after_load() {
  Ints data(N);
  reverse<Bug><<<BLOCKS, BLOCK>>>(data.data);
  return data.holds(reversed_in_block);
}

template <bool Bug> __global__ void sum_reversed_tiles(const int* in, int* out, int tiles) {
  __shared__ int tile[BLOCK];
  int sum = 0;
  for (int k = 0; k < tiles; ++k) {
    tile[threadIdx.x] = in[k * BLOCK + threadIdx.x];
    __syncthreads();
    sum += tile[BLOCK - 1 - threadIdx.x];
    if (!Bug) __syncthreads();
  }
  out[threadIdx.x] = sum;
}

template <bool Bug> bool no_barrier_before_reuse() {
  Ints in(N), out(BLOCK);
  sum_reversed_tiles<Bug><<<1, BLOCK>>>(in.data, out.data, BLOCKS);
  return out.holds([](int i) { return BLOCKS * (BLOCK - 1 - i) + BLOCK * sum_below(BLOCKS); });
}

template <bool Bug> __global__ void sum_in_warp(const int* in, int* out) {
  __shared__ volatile int tile[64];
  int t = threadIdx.x, sum = in[t];
  tile[t] = sum;
  tile[t + 32] = 0;
  for (int step = 16; step > 0; step /= 2) {
    if (!Bug) __syncwarp();
    sum += tile[t + step];
    if (!Bug) __syncwarp();
    tile[t] = sum;
  }
  if (t == 0) *out = sum;
}

template <bool Bug> bool volatile_warp_reduction() {
  Ints in(N), out(1);
  sum_in_warp<Bug><<<1, 32>>>(in.data, out.data);
  return out.holds([](int) { return sum_below(32); });
}

template <bool Bug> __global__ void count_in_shared(const int* in, int* out) {
  __shared__ int bins[16];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  int* bin = &bins[in[threadIdx.x] % 16];
  if (Bug) ++*bin;
  if (!Bug) atomicAdd(bin, 1);
  __syncthreads();
  if (threadIdx.x < 16) out[threadIdx.x] = bins[threadIdx.x];
}

template <bool Bug> bool shared_count_not_atomic() {
  Ints in(N), out(16);
  count_in_shared<Bug><<<1, BLOCK>>>(in.data, out.data);
  return out.holds([](int) { return BLOCK / 16; });
}

template <bool Bug> __global__ void reverse_async(const int* in, int* out) {
  __shared__ int tile[BLOCK];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[thread_index()], sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(Bug ? 1 : 0);
  __syncthreads();
  out[thread_index()] = tile[BLOCK - 1 - threadIdx.x];
}

template <bool Bug> bool async_copy_not_awaited() {
  Ints in(N), out(N);
  reverse_async<Bug><<<BLOCKS, BLOCK>>>(in.data, out.data);
  return out.holds(reversed_in_block);
}

// Races in global memory

enum class Add { plain, block_atomic, atomic };

template <Add How> __global__ void sum_blocks(const int* in, int* total) {
  __shared__ int tile[BLOCK];
  tile[threadIdx.x] = in[thread_index()];
  int sum = sum_tile(tile);
  if (threadIdx.x != 0) return;
  if (How == Add::plain) *total += sum;
  if (How == Add::block_atomic) atomicAdd_block(total, sum);
  if (How == Add::atomic) atomicAdd(total, sum);
}

template <Add How> bool sums_blocks() {
  Ints in(N), total(1);
  sum_blocks<How><<<BLOCKS, BLOCK>>>(in.data, total.data);
  return total.holds([](int) { return sum_below(N); });
}

template <bool Bug> bool global_sum_not_atomic() {
  return sums_blocks<(Bug ? Add::plain : Add::atomic)>();
}

template <bool Bug> bool atomic_scope_too_narrow() {
  return sums_blocks<(Bug ? Add::block_atomic : Add::atomic)>();
}

__global__ void rotate(const int* in, int* out) {
  int value = in[(thread_index() + 1) % N];
  __syncthreads();
  out[thread_index()] = value;
}

template <bool Bug> bool in_place_across_blocks() {
  Ints in(N), other(N);
  Ints& out = Bug ? in : other;
  rotate<<<BLOCKS, BLOCK>>>(in.data, out.data);
  return out.holds([](int i) { return (i + 1) % N; });
}

template <bool Bug> __global__ void last_block_sums(volatile int* parts, int* tickets, int* total) {
  parts[blockIdx.x] = blockIdx.x;
  if (!Bug) __threadfence();
  if (atomicAdd(tickets, 1) != gridDim.x - 1) return;
  if (!Bug) __threadfence();
  for (int i = 0; i < gridDim.x; ++i) *total += parts[i];
}

template <bool Bug> bool ticket_without_fence() {
  Ints parts(32, Ints::zeros), tickets(1), total(1);
  last_block_sums<Bug><<<32, 1>>>(parts.data, tickets.data, total.data);
  return total.holds([](int) { return sum_below(32); });
}

// Races of streams and the host

template <bool Bug> bool streams_not_ordered() {
  Ints in(N), middle(N), out(N);
  Stream first, second;
  cudaEvent_t done;
  cudaEventCreate(&done);
  cudaDeviceSynchronize();
  twice<<<BLOCKS, BLOCK, 0, first.handle>>>(in.data, middle.data, N);
  cudaEventRecord(done, first.handle);
  if (!Bug) cudaStreamWaitEvent(second.handle, done);
  twice<<<BLOCKS, BLOCK, 0, second.handle>>>(middle.data, out.data, N);
  cudaDeviceSynchronize();
  cudaEventDestroy(done);
  return out.holds([](int i) { return 4 * i; });
}

template <bool Bug> bool pinned_read_too_early() {
  Ints data(N);
  int* pinned;
  cudaMallocHost(&pinned, N * sizeof(int));
  cudaMemcpyAsync(pinned, data.data, N * sizeof(int), cudaMemcpyDeviceToHost);
  if (!Bug) cudaStreamSynchronize(0);
  bool is_right = std::accumulate(pinned, pinned + N, 0) == sum_below(N);
  cudaFreeHost(pinned);
  return is_right;
}

template <bool Bug> bool managed_read_too_early() {
  Ints in(N);
  int* managed;
  cudaMallocManaged(&managed, N * sizeof(int));
  twice<<<BLOCKS, BLOCK>>>(in.data, managed, N);
  if (!Bug) cudaDeviceSynchronize();
  bool is_right = managed[N - 1] == doubled(N - 1);
  cudaFree(managed);
  return is_right;
}

// Barriers and masks

template <bool Bug> __global__ void reverse_part(int* data, int n) {
  __shared__ int tile[BLOCK];
  int t = threadIdx.x;
  if (t < n) {
    tile[t] = data[t];
    if (Bug) __syncthreads();
  }
  if (!Bug) __syncthreads();
  if (t < n) data[t] = tile[n - 1 - t];
}

template <bool Bug> bool barrier_inside_guard() {
  Ints data(200);
  reverse_part<Bug><<<1, BLOCK>>>(data.data, 200);
  return data.holds([](int i) { return 199 - i; });
}

template <bool Bug> __global__ void broadcast_part(int* data, int n) {
  int t = threadIdx.x;
  unsigned mask = __ballot_sync(ALL_LANES, Bug ? t < n - 1 : t < n);
  if (t < n) data[t] = __shfl_sync(mask, data[t], 1);
}

template <bool Bug> bool caller_not_in_mask() {
  Ints data(17);
  broadcast_part<Bug><<<1, 32>>>(data.data, 17);
  return data.holds([](int) { return 1; });
}

template <bool Bug> __global__ void sum_by_shuffles(const int* in, int* out, int n) {
  int t = threadIdx.x;
  if (Bug && t >= n) return;
  int sum = t < n ? in[t] : 0;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(ALL_LANES, sum, step);
  if (t == 0) *out = sum;
}

template <bool Bug> bool shuffle_from_exited_lane() {
  Ints in(N), out(1);
  sum_by_shuffles<Bug><<<1, 32>>>(in.data, out.data, 20);
  return out.holds([](int) { return sum_below(20); });
}

struct Case {
  const char* name;
  bool (*wrong)();
  bool (*right)();
};

#define CASE(name) {#name, name<true>, name<false>}

const Case CASES[] = {
    CASE(missing_guard),
    CASE(halo_before_start),
    CASE(pitch_in_bytes),
    CASE(overrun_within_pool),
    CASE(shared_array_too_small),
    CASE(shared_size_in_elements),
    CASE(local_array_too_small),
    CASE(misaligned_vector),
    CASE(use_after_free),
    CASE(freed_in_other_stream),
    CASE(shallow_copy),
    CASE(device_malloc_too_small),
    CASE(missing_guard_with_texture),
    CASE(leak),
    CASE(block_too_large),
    CASE(shared_size_without_opt_in),
    CASE(ignored_error),
    CASE(bins_not_cleared),
    CASE(memset_in_elements),
    CASE(grid_rounded_down),
    CASE(shared_tail_not_cleared),
    CASE(accumulator_not_set),
    CASE(no_barrier_after_load),
    CASE(no_barrier_before_reuse),
    CASE(volatile_warp_reduction),
    CASE(shared_count_not_atomic),
    CASE(async_copy_not_awaited),
    CASE(global_sum_not_atomic),
    CASE(atomic_scope_too_narrow),
    CASE(in_place_across_blocks),
    CASE(ticket_without_fence),
    CASE(streams_not_ordered),
    CASE(pinned_read_too_early),
    CASE(managed_read_too_early),
    CASE(barrier_inside_guard),
    CASE(caller_not_in_mask),
    CASE(shuffle_from_exited_lane),
};

int main(int argc, char** argv) {
  if (argc < 2) return puts("usage: cuda_bugs wrong|right [CASE]"), 2;
  bool is_right = true;
  for (const Case& each : CASES)
    if (argc == 2 || !strcmp(argv[2], each.name))
      is_right &= strcmp(argv[1], "wrong") ? each.right() : each.wrong();
  puts(is_right ? "the result is right" : "the result is wrong");
  // compute-sanitizer reports leaks when the context ends.
  cudaDeviceReset();
}
