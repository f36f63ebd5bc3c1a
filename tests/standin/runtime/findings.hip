// Each case is a right program, and with `wrong` it has one fault.
#include <pthread.h>
#include <sys/wait.h>

#include "cases.h"

__global__ void move(const int* from, int* to) { *to = *from; }
__global__ void twice(const int* from, int* to) { *to = 2 * *from; }
__global__ void set_every(char* to, int step) { to[threadIdx.x * step] = 1; }
__global__ void count(int* to) { atomicAdd(to, 1); }
__global__ void await(int* flag, const int* from, int* to) {
  while (!__atomic_load_n(flag, __ATOMIC_RELAXED)) {
  }
  __threadfence();
  *to = *from;
}
__global__ void publish(int* flag, int* data, bool fences) {
  *data = 7;
  if (fences) __threadfence();
  atomicExch(flag, 1);
}

__device__ int variable;
__global__ void read_variable(int* to) { *to = variable; }

int* zeroed(int count = 1) {
  int* made = device_ints(count);
  return OK(hipMemset(made, 0, count * 4)), OK(hipDeviceSynchronize()), made;
}

void in_thread(void (*body)(void*), void* argument = nullptr) {
  pthread_t thread;
  pthread_create(&thread, 0, (void* (*)(void*))body, argument), pthread_join(thread, 0);
}

// Passes 7 from one stream to another, with only `order` between them.
template <class F> void hand_over(hipStream_t first, hipStream_t second, F order) {
  int *data = device_ints(), *out = device_ints();
  set<<<1, 1, 0, first>>>(data);
  order();
  move<<<1, 1, 0, second>>>(data, out);
  CHECK(value_at(out) == 7);
}

CASE(event) {
  hipStream_t first = new_stream(), between = new_stream(), second = new_stream();
  hipEvent_t done;
  OK(hipEventCreate(&done)), OK(hipEventRecord(done, first));
  hand_over(first, second, [&] {
    if (!wrong) OK(hipEventRecord(done, first));
    OK(hipStreamWaitEvent(between, done, 0)), OK(hipEventRecord(done, between));
    OK(hipStreamWaitEvent(second, done, 0));
  });
}

CASE(into_null_stream) {
  hand_over(new_stream(wrong), 0, [] {});
}
CASE(out_of_null_stream) {
  hand_over(0, new_stream(wrong), [] {});
}

CASE(through_null_stream) {
  int* other = device_ints();
  hand_over(new_stream(0), new_stream(0), [&] {
    if (!wrong) set<<<1, 1>>>(other);
  });
}

CASE(destroyed_stream) {
  hipStream_t first = new_stream(wrong);
  hand_over(first, 0, [&] { OK(hipStreamDestroy(first)); });
}

CASE(query) {
  hipStream_t first = new_stream(), second = new_stream();
  hand_over(first, second, [&] {
    while (hipStreamQuery(wrong ? second : first)) {
    }
  });
}

CASE(free_waits) {
  int* other = device_ints();
  hand_over(new_stream(), new_stream(), [&] { OK(hipFree(wrong ? nullptr : other)); });
}

CASE(pageable_copy_waits) {
  int *other = device_ints(), *pinned = pinned_ints(), pageable = 0;
  hipStream_t first = new_stream();
  hand_over(first, new_stream(),
            [&] { OK(hipMemcpyHtoDAsync(other, wrong ? pinned : &pageable, 4, first)); });
}

CASE(device_copy_returns_early) {
  int *two = zeroed(2), *pinned = pinned_ints();
  hand_over(0, new_stream(), [&] { OK(hipMemcpyDtoD(wrong ? two + 1 : pinned, two, 4)); });
}

CASE(fill_returns_early) {
  int *data = device_ints(), *out = device_ints();
  OK(hipMemset(data, 0, 4));
  move<<<1, 1, 0, new_stream(wrong)>>>(data, out);
}

CASE(callback) {
  static bool called;
  hipStream_t first = new_stream(), second = new_stream();
  hand_over(first, second, [&] {
    const auto note = [](hipStream_t, hipError_t, void*) {
      __atomic_store_n(&called, 1, __ATOMIC_SEQ_CST);
    };
    OK(hipStreamAddCallback(wrong ? second : first, note, 0, 0));
    while (!__atomic_load_n(&called, __ATOMIC_SEQ_CST)) {
    }
  });
}

CASE(stream_value) {
  int *flag = zeroed(), *data = zeroed(), *out = device_ints();
  hipStream_t first = new_stream(), second = new_stream();
  OK(hipStreamWaitValue32(second, flag, 1, hipStreamWaitValueEq, ~0u));
  move<<<1, 1, 0, second>>>(data, out);
  if (wrong) OK(hipStreamWriteValue32(first, flag, 1, 0));
  set<<<1, 1, 0, first>>>(data);
  if (!wrong) OK(hipStreamWriteValue32(first, flag, 1, 0));
  CHECK(value_at(out) == 7);
}

CASE(per_thread) {
  int *data = device_ints(), *out = device_ints();
  const auto write = [](void* to) { set<<<1, 1, 0, hipStreamPerThread>>>((int*)to); };
  wrong ? in_thread(write, data) : write(data);
  move<<<1, 1, 0, hipStreamPerThread>>>(data, out);
}

CASE(interleaved_bytes) {
  char* bytes = (char*)device_ints(4096);
  set_every<<<1, 256, 0, new_stream()>>>(bytes, 34);
  set_every<<<1, 256, 0, new_stream()>>>(bytes + 1, wrong ? 33 : 34);
}

CASE(strided_rows) {
  char* bytes = (char*)device_ints(4096);
  OK(hipMemset2DAsync(bytes, 100, 1, wrong ? 51 : 50, 100, new_stream()));
  set_every<<<1, 100, 0, new_stream()>>>(bytes + 50, 100);
}

CASE(shared_reads_and_atomics) {
  int *data = zeroed(), *total = zeroed();
  for (hipStream_t stream : {new_stream(), new_stream()}) {
    move<<<1, 1, 0, stream>>>(data, device_ints());
    count<<<1, 64, 0, stream>>>(total);
  }
  if (wrong) move<<<1, 1>>>(total, device_ints());
  CHECK(value_at(total) == 128);
}

CASE(symbol_in_use) {
  int value = 7;
  read_variable<<<1, 1, 0, new_stream(wrong)>>>(device_ints());
  OK(hipMemcpyToSymbol(HIP_SYMBOL(variable), &value, 4));
}

CASE(overlapping_copy) {
  int* data = zeroed(4);
  OK(hipMemcpyDtoD(data + (wrong ? 1 : 2), data, 8));
}

CASE(before_allocation) {
  int* data;
  hipStream_t first = new_stream();
  OK(hipMallocAsync((void**)&data, 4, first));
  set<<<1, 1, 0, wrong ? new_stream() : first>>>(data);
}

CASE(free_in_other_stream) {
  int* data;
  hipStream_t first = new_stream();
  OK(hipMallocAsync((void**)&data, 4, first));
  set<<<1, 1, 0, first>>>(data);
  OK(hipFreeAsync(data, wrong ? new_stream() : first));
}

CASE(kernel_after_free) {
  int* data = device_ints();
  if (wrong) OK(hipFree(data));
  device_ints();
  set<<<1, 1>>>(data);
}

CASE(copy_after_free) {
  int *data = device_ints(), *pinned = pinned_ints();
  if (wrong) OK(hipHostFree(pinned));
  OK(hipMemcpyHtoD(data, pinned, 4));
}

CASE(second_free) {
  int* data = device_ints();
  OK(hipFree(data));
  if (wrong) OK(hipFreeAsync(data, 0));
}

CASE(after_reset) {
  int* data = device_ints();
  OK(hipDeviceReset());
  set<<<1, 1>>>(wrong ? data : device_ints());
}

CASE(free_during_peers_use) {
  int* data = device_ints();
  OK(hipSetDevice(1)), OK(hipDeviceEnablePeerAccess(0, 0));
  set<<<1, 1>>>(wrong ? data : device_ints());
  OK(hipFree(data));
}

CASE(copy_past_end) {
  int host[3];
  OK(hipMemcpyDtoH(host, zeroed(2), wrong ? 9 : 8));
}

CASE(symbol_past_end) { OK(hipMemcpyToSymbol(HIP_SYMBOL(variable), pinned_ints(), 4, wrong)); }

CASE(rows_past_end) { OK(hipMemset2D(device_ints(25), 40, 0, wrong ? 21 : 20, 3)); }

// Each of these leaves the bits of memory that was never written as they are.
__global__ void accumulate(int* to, int how, int zero) {
  if (how == 0) *to += zero;
  if (how == 1) *to = min(*to, zero);
  if (how == 2) *(float*)to += zero;
  if (how == 3) atomicAdd(to, zero);
  if (how == 4) atomicMin(to, zero);
}

void accumulate_into_new_memory(int how) {
  int* total = wrong ? device_ints() : zeroed();
  accumulate<<<1, 1>>>(total, how, 0);
  CHECK(value_at(total) == 0);
}

CASE(uncleared_sum) { accumulate_into_new_memory(0); }
CASE(uncleared_minimum) { accumulate_into_new_memory(1); }
CASE(uncleared_float_sum) { accumulate_into_new_memory(2); }
CASE(uncleared_atomic_sum) { accumulate_into_new_memory(3); }
CASE(uncleared_atomic_minimum) { accumulate_into_new_memory(4); }

CASE(host_passes_pinned_end) {
  int* data = pinned_ints(3);
  data[2 + wrong] = 1;
  OK(hipHostFree(data));
}

CASE(host_precedes_managed_start) {
  int* data;
  OK(hipMallocManaged(&data, 12));
  data[-wrong] = 1;
  OK(hipFree(data));
}

CASE(unwritten_managed_end) {
  int* data;
  OK(hipMallocManaged(&data, 12));
  data[2 - wrong] = 1;
  twice<<<1, 1>>>(data + 2, data);
  OK(hipFree(data));
}

CASE(callback_waits_for_its_stream) {
  static hipStream_t idle = new_stream();
  const auto wait = [](hipStream_t own, hipError_t, void*) {
    OK(hipStreamSynchronize(wrong ? own : idle));
  };
  OK(hipStreamAddCallback(new_stream(), wait, nullptr, 0)), OK(hipDeviceSynchronize());
}

// The null stream's copy follows the callback if that is in a blocking stream.
CASE(callback_copies) {
  const auto copy = [](hipStream_t, hipError_t, void* data) {
    int value;
    OK(hipMemcpy(&value, data, 4, hipMemcpyDeviceToHost));
  };
  OK(hipStreamAddCallback(new_stream(!wrong), copy, zeroed(), 0)), OK(hipDeviceSynchronize());
}

CASE(callbacks_wait_for_each_other) {
  static hipStream_t first = new_stream(), second = new_stream();
  static int are_queued;
  const auto wait = [](hipStream_t own, hipError_t, void*) {
    while (!__atomic_load_n(&are_queued, __ATOMIC_SEQ_CST)) usleep(100);
    if (own == first || wrong) OK(hipStreamSynchronize(own == first ? second : first));
  };
  OK(hipStreamAddCallback(first, wait, nullptr, 0)),
      OK(hipStreamAddCallback(second, wait, nullptr, 0));
  __atomic_store_n(&are_queued, 1, __ATOMIC_SEQ_CST);
  OK(hipDeviceSynchronize());
}

CASE(unwritten) {
  int *data = device_ints(), *copied = device_ints(), *out = device_ints();
  OK(hipMemcpyDtoD(copied, data, 4));
  wrong ? twice<<<1, 1>>>(copied, out) : move<<<1, 1>>>(copied, out);
  value_at(out);
}

CASE(host_pointer) {
  int* host = (int*)malloc(4);
  OK(hipHostRegister(host, 4, 0));
  if (wrong) OK(hipHostUnregister(host));
  set<<<1, 1>>>(host);
}

CASE(fill_of_host_memory) {
  int local;
  OK(hipMemset(wrong ? &local : pinned_ints(), 0, 4));
}

CASE(peer_access) {
  int* data = device_ints();
  if (wrong) OK(hipDeviceEnablePeerAccess(1, 0));
  OK(hipSetDevice(1));
  if (!wrong) OK(hipDeviceEnablePeerAccess(0, 0));
  set<<<1, 1>>>(data);
}

CASE(pool_access) {
  int* data;
  hipMemPool_t pool;
  const hipMemAccessDesc access = {{hipMemLocationTypeDevice, 1}, hipMemAccessFlagsProtReadWrite};
  OK(hipDeviceGetDefaultMemPool(&pool, 0)), OK(hipMemPoolSetAccess(pool, &access, !wrong));
  OK(hipMallocAsync((void**)&data, 4, 0)), OK(hipDeviceSynchronize()), OK(hipSetDevice(1));
  set<<<1, 1>>>(data);
}

void fail_to_launch(void* = nullptr) {
  set<<<0, 1>>>(nullptr);
  if (!wrong) CHECK(hipPeekAtLastError() != hipSuccess);
}

CASE(unread_at_exit) { fail_to_launch(); }
CASE(unread_in_thread) { in_thread(fail_to_launch), OK(hipGetLastError()); }
CASE(ends_abruptly) { fail_to_launch(), _exit(0); }
CASE(aborts) { fail_to_launch(), wrong ? abort() : void(); }

CASE(read_too_late) {
  fail_to_launch();
  OK(hipDeviceSynchronize());
  (void)hipGetLastError();
}

CASE(unread_on_destroyed_stream) {
  hipStream_t stream = new_stream();
  int* data = device_ints();
  if (wrong) OK(hipStreamDestroy(stream));
  set<<<1, 1, 0, stream>>>(data);
}

CASE(awaits_kernel) {
  int *flag = zeroed(), *data = zeroed(), *out = device_ints();
  await<<<1, 1, 0, new_stream()>>>(flag, data, out);
  publish<<<1, 1, 0, new_stream()>>>(flag, data, !wrong);
  CHECK(value_at(out) == 7);
}

CASE(awaits_copy) {
  int *flag = zeroed(), *data = zeroed(), *out = device_ints(), seven = 7;
  hipStream_t second = new_stream();
  await<<<1, 1, 0, new_stream()>>>(flag, data, out);
  OK(hipMemcpyHtoDAsync(wrong ? flag : data, &seven, 4, second));
  OK(hipMemcpyHtoDAsync(wrong ? data : flag, &seven, 4, second));
  CHECK(value_at(out) == 7);
}

CASE(deadlock) {
  int *flag = zeroed(), *data = zeroed(), *out = device_ints();
  await<<<1, 1, 0, new_stream(!wrong)>>>(flag, data, out);
  publish<<<1, 1>>>(flag, data, true);
  CHECK(value_at(out) == 7);
}

CASE(awaits_other_thread) {
  static int *flag = zeroed(), *data = zeroed();
  hipStream_t first = new_stream();
  await<<<1, 1, 0, first>>>(flag, data, device_ints());
  const auto wake = [](void* none) {
    usleep(20000);
    if (!wrong) publish<<<1, 1>>>(flag, data, true);
    return none;
  };
  pthread_t thread;
  pthread_create(&thread, 0, wake, 0), OK(hipStreamSynchronize(first)), pthread_join(thread, 0);
}

CASE(value_never_written) {
  OK(hipStreamWaitValue32(0, zeroed(), wrong, hipStreamWaitValueEq, ~0u));
  OK(hipDeviceSynchronize());
}

// The child's finding is its own, and the parent goes on.
CASE(forked) {
  int *data = device_ints(), status;
  set<<<1, 1>>>(data);
  if (!fork()) set<<<1, 1>>>(device_ints() + wrong), exit(0);
  wait(&status), CHECK(value_at(data) == 7), exit(WEXITSTATUS(status));
}
