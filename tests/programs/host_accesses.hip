// usage: host_accesses CASE right|wrong. The right form ends with status 0. The wrong form has a
// finding that cites each line whose comment names the case.
#include <fcntl.h>
#include <hip/hip_runtime.h>
#include <immintrin.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "line %d\n", __LINE__), exit(1)

__global__ void fill(char* p, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) p[i] = 7;  // byte straddle heap stack
}
__global__ void count(int* p) { atomicAdd(p, 1); }  // counter abort thread_counter
__global__ void publish(int* data, volatile int* flag, bool fences) {
  *data = 7;  // flag
  if (fences) __threadfence_system();
  *flag = 1;
}
__global__ void serve(int* data, volatile int* turn, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    while (*turn != 2 * round + 1) {
    }
    __threadfence_system();
    *data += 1;  // ping_pong
    __threadfence_system();
    *turn = 2 * round + 2;
  }
}
__global__ void await(volatile int* flag) {
  while (!*flag) {
  }
}
__global__ void scatter(char* p) { p[blockIdx.x * 8192ul] = 7; }

bool wrong;
hipStream_t stream;
char *pinned, *device;
int *words, *flag;
sigjmp_buf recovery;

void start_fill(char* p, int n) { fill<<<1, 64, 0, stream>>>(p, n); }
void wait() { hipStreamSynchronize(stream); }
void wait_if_right() { wrong ? void() : wait(); }
[[gnu::noinline]] char get(const char* p) { return *(const volatile char*)p; }
[[gnu::noinline]] void put(char* p) { *(volatile char*)p = 1; }
template <class T> T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

void byte() {
  start_fill(pinned + 10, 10);
  put(pinned + 9), put(pinned + 20);
  get(pinned + (wrong ? 19 : 20));  // byte
}

void source() {
  hipMemcpyAsync(device, pinned, 64, hipMemcpyDefault, stream);  // source
  get(pinned), put(pinned + 64);
  wait_if_right();
  put(pinned + 63);  // source
}

void straddle() {
  start_fill(pinned + 4096, 1);
  *(volatile long*)(pinned + (wrong ? 4089 : 4088)) = 1;  // straddle
}

void event() {
  hipEvent_t done;
  hipEventCreate(&done);
  start_fill(pinned, 16), hipEventRecord(done, stream), start_fill(pinned + 16, 16);
  while (hipEventQuery(done) != hipSuccess) continue;
  CHECK(get(pinned + (wrong ? 16 : 15)) == 7);  // event
}

void repeated() {
  start_fill(pinned + 6000, 1), start_fill(pinned, 1);
  char *to = pinned + 1, *from = pinned + 8192;
  long left = wrong ? 6000 : 5999;
  memset(from, 3, 6000);
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(left)::"memory");  // repeated
  CHECK(!left && to == pinned + 6000 && get(to - 1) == 3 && get(pinned + 1) == 3);
}

[[gnu::target("avx2")]] void masked() {
  start_fill(pinned + 4, 4);
  const __m256i mask = _mm256_setr_epi32(-1, -opaque(int(wrong)), -1, 0, 0, 0, 0, -1);
  _mm256_maskstore_epi32((int*)pinned, mask, mask);  // masked
}

[[gnu::target("avx2")]] void gather() {
  start_fill(pinned + 400, 16);
  const __m256i at = _mm256_setr_epi32(0, -1, 2, 3, 4, 5, 6, opaque(wrong ? 99 : 98));
  const __m256i got = _mm256_i32gather_epi32((int*)pinned + 1, at, 4);  // gather
  asm volatile("" ::"x"(got));
}

void strings() {
  // The text's neighbours are being written, and it lies at every alignment near a page's end.
  for (int length : {3, 40, 300})
    for (char* text = pinned + 4040; text < pinned + 4100; text += 7) {
      memset(text, 'a', length), text[length] = 0;
      start_fill(text - 64, 64), start_fill(text + length + 1, 256);
      char copy[400];
      strcpy(opaque(+copy), text);
      CHECK(strlen(opaque(text)) == length && !strcmp(text, copy) && !strchr(text, 'b'));
      CHECK(!memcmp(text, copy, opaque(length)) && !memchr(text, 'b', opaque(length)));
      CHECK(snprintf(copy, 400, "%s.", text) == length + 1);
      wait();
    }
  start_fill(pinned, 64), wait_if_right();
  CHECK(strlen(opaque(pinned)) == 64);  // strings
}

void copying() {
  char copy[200];
  start_fill(pinned + 199, 16);
  memcpy(opaque(+copy), pinned, opaque(wrong ? 200 : 199));  // copying
}

void input() {
  FILE* const zeros = fopen("/dev/zero", "r");
  hipMemcpyAsync(device, pinned, 6000, hipMemcpyDefault, stream);  // input
  CHECK(read(fileno(zeros), pinned + 6000, 6000) == 6000);
  CHECK(fread(pinned + 6000 - wrong, 1, 9000, zeros) == 9000);  // input
}

void output() {
  FILE* const file = tmpfile();
  start_fill(pinned + 9000, 100);
  CHECK(fwrite(pinned, 1, 9000, file) == 9000 && !fflush(file));
  CHECK(write(fileno(file), pinned, 9000 + wrong) > 0);  // output
}

void heap() {
  std::vector<char> before(40), data(100), after(40);
  char* const path = strdup("/dev/null");
  hipHostRegister(data.data(), 100, 0);
  start_fill(data.data(), 100);
  for (int n = 0; n < 20; ++n) free(opaque(malloc(8 * n))), put(&before[n]), put(&after[n]);
  CHECK(!access(path, R_OK));
  wait_if_right();
  CHECK(get(&data[99]) == 7);  // heap
}

void stack() {
  alignas(1024) char data[64];
  struct stat status;
  hipHostRegister(data, 64, 0);
  start_fill(data, 32);
  put(data + 32);
  CHECK(!stat("/", &status) && S_ISDIR(status.st_mode));
  wait_if_right();
  CHECK(get(data) == 7);  // stack
  start_fill(data, 32);
  std::thread([&] { put(data + 40); }).join();
  CHECK(!system("true"));
  wait(), hipHostUnregister(data);
}

void read_only() {
  char* const page = (char*)mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  hipHostRegister(page, 4096, 0);
  hipMemcpyAsync(device, page, 4096, hipMemcpyDefault, stream), wait();
  CHECK(read(open("/dev/zero", O_RDONLY), page, 1) < 0);
}

void poll_flag() {
  publish<<<1, 1, 0, stream>>>(words, flag, !wrong);
  while (!*(volatile int*)flag) continue;
  CHECK(*opaque(words) == 7);  // flag
  *flag = 0;
}

void poll_and_query() {
  publish<<<1, 1, 0, stream>>>(words, flag, true);
  while (!*(volatile int*)flag && hipStreamQuery(stream) != hipSuccess) continue;
  CHECK(*opaque(words) == 7);
}

void counter() {
  count<<<1, 64, 0, stream>>>(words);
  wait_if_right();
  opaque(*words);  // counter
}

void abort_on_old_value() {
  count<<<1, 64, 0, stream>>>(words);
  wait_if_right();
  if (*words != 64) abort();  // abort
}

void atomics() {
  count<<<1, 64, 0, stream>>>(words);
  opaque(((std::atomic<int>*)words)->load());
  count<<<1, 64, 0, stream>>>(words);
  opaque(__atomic_load_n(words, __ATOMIC_RELAXED));
  count<<<1, 64, 0, stream>>>(words);
  __sync_fetch_and_add(words, 1);
  if (wrong) *words = 0;  // atomics
  wait();
  CHECK(*words == 193);
}

void small_copy() {
  hipMemsetAsync(device, 1, 4, stream);
  hipMemcpyAsync(flag, device, 4, hipMemcpyDefault, stream);  // small_copy
  while (!*(volatile int*)flag && !wrong) continue;           // small_copy
}

void ping_pong() {
  volatile int *const data = words, *const turn = flag;
  serve<<<1, 1, 0, stream>>>(words, flag, 5);
  for (int round = 0; round < 5; ++round) {
    *data += 10, *turn = 2 * round + 1;
    while (!wrong && *turn != 2 * round + 2) continue;
    CHECK(*data == 11 * (round + 1));  // ping_pong
  }
}

void queued_copy() {
  await<<<1, 1, 0, stream>>>(flag);
  hipMemcpyAsync(device, pinned, 16, hipMemcpyDefault, stream);  // queued_copy
  put(pinned);
  *(volatile int*)flag = 1;
  if (wrong) put(pinned);  // queued_copy
  hipMemcpyAsync(pinned + 16, device, 16, hipMemcpyDefault, stream), wait();
  CHECK(pinned[16] == 1);
}

void callback() {
  hipStream_t other;
  hipStreamCreateWithFlags(&other, hipStreamNonBlocking);
  start_fill(pinned, 16);
  const auto call = [](hipStream_t, hipError_t, void*) { CHECK(get(pinned) == 7); };  // callback
  hipStreamAddCallback(wrong ? other : stream, call, nullptr, 0);
  hipStreamSynchronize(wrong ? other : stream);
}

void result_pointer() {
  start_fill(pinned, 8);
  hipMalloc((void**)pinned + !wrong, 4);  // result_pointer
}

void threads() {
  std::atomic<int> launches{0}, added{0};
  std::thread adder([&] {
    for (; launches < 20; ++added) __sync_fetch_and_add(words, 1), words[1] = added;
  });
  while (!added) std::this_thread::yield();
  for (; launches < 20; ++launches) count<<<8, 64, 0, stream>>>(words), wait();
  adder.join();
  CHECK(words[0] == added + 20 * 512);
  CHECK(words[1] == added - 1);
}

void registered_threads() {
  hipHostRegister(words = new int[2]{}, 8, 0);
  threads();
}

void thread_counter() {
  count<<<1, 64, 0, stream>>>(words);
  wait_if_right();
  std::thread([] { opaque(*words); }).join();  // thread_counter
}

void thread_polls() {
  std::thread poller([] {
    while (!*(volatile int*)flag) continue;
    CHECK(*opaque(words) == 7);
  });
  publish<<<1, 1, 0, stream>>>(words, flag, true);
  poller.join();
}

void handlers() {
  static volatile int traps;
  sigset_t all;
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, nullptr);
  start_fill(pinned, 16), put(pinned + 16);
  sigprocmask(SIG_UNBLOCK, &all, nullptr);
  signal(SIGTRAP, [](int) { ++traps, put(pinned + 16); });
  CHECK(signal(SIGSEGV, [](int) { siglongjmp(recovery, 1); }) == SIG_DFL);
  if (!sigsetjmp(recovery, 1)) put(opaque((char*)8)), exit(2);
  asm volatile("int3");
  CHECK(traps == 1);
  put(pinned + 16 - wrong);  // handlers
}

void forks() {
  start_fill(pinned, 16);
  int status;
  if (!fork()) put(pinned), _exit(0);
  CHECK(wait(&status) > 0 && !status);
  put(pinned + 16 - wrong);  // forks
}

void device_pointer() { get(wrong ? device + 5 : pinned); }  // device_pointer

void device_output() {
  fwrite(wrong ? device : pinned, 1, 9000, tmpfile());  // device_output
}

void freed() {
  start_fill(pinned, 16);
  wrong ? void(hipHostFree(pinned)) : wait();  // freed
  get(pinned);                                 // freed
}

void crash() {
  start_fill(pinned, 16);
  put((char*)mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void busy() {
  start_fill(pinned, 16);
  for (int n = 0; n < 100'000'000; ++n) put(pinned + 16);
}

void scattered() {
  char* sparse;
  hipHostMalloc(&sparse, 12'000 * 8192);
  scatter<<<12'000, 1, 0, stream>>>(sparse);
  CHECK(mmap(nullptr, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  wait();
  CHECK(sparse[11'999 * 8192] == 7);
}

int main(int, char** argv) {
  if (argv[1] == std::string("path")) return !puts(realpath("/proc/self/exe", nullptr));
  wrong = argv[2] == std::string("wrong");
  hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
  hipHostMalloc(&pinned, 16384), hipMalloc(&device, 16384);
  hipMallocManaged(&words, 8), hipHostMalloc(&flag, 4);
  memset(pinned, 0, 16384), words[0] = words[1] = *flag = 0;
#define CASE(name) \
  {                \
    #name, name    \
  }
  const std::pair<std::string, void (*)()> cases[] = {
      CASE(byte),           CASE(source),
      CASE(straddle),       CASE(event),
      CASE(repeated),       CASE(masked),
      CASE(gather),         CASE(strings),
      CASE(copying),        CASE(input),
      CASE(output),         CASE(heap),
      CASE(stack),          CASE(read_only),
      {"flag", poll_flag},  CASE(poll_and_query),
      CASE(counter),        {"abort", abort_on_old_value},
      CASE(atomics),        CASE(small_copy),
      CASE(ping_pong),      CASE(queued_copy),
      CASE(callback),       CASE(result_pointer),
      CASE(threads),        CASE(registered_threads),
      CASE(thread_counter), CASE(thread_polls),
      CASE(handlers),       CASE(forks),
      CASE(device_pointer), CASE(device_output),
      CASE(freed),          CASE(crash),
      CASE(busy),           CASE(scattered)};
  for (const auto& [name, function] : cases)
    if (name == argv[1]) return function(), 0;
  return 2;
}
