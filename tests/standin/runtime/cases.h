// usage: program CASE [wrong]
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CHECK(...) \
  ((__VA_ARGS__) ? void() : (printf("line %d: %s\n", __LINE__, #__VA_ARGS__), exit(1)))
#define OK(...) CHECK((__VA_ARGS__) == hipSuccess)
#define FAILS(error, ...) CHECK((__VA_ARGS__) == hipError##error)

struct Case {
  Case(const char* name, void (*body)()) : name(name), body(body), next(first) { first = this; }
  static inline Case* first;
  const char* name;
  void (*body)();
  Case* next;
};
#define CASE(name)                      \
  void name##_body();                   \
  Case name##_case(#name, name##_body); \
  void name##_body()

bool wrong;

int* device_ints(int count = 1) {
  int* made;
  OK(hipMalloc(&made, count * sizeof(int)));
  return made;
}

int* pinned_ints(int count = 1) {
  int* made;
  OK(hipHostMalloc(&made, count * sizeof(int)));
  memset(made, 0, count * sizeof(int));
  return made;
}

hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
  hipStream_t made;
  OK(hipStreamCreateWithFlags(&made, flags));
  return made;
}

int value_at(const int* pointer) {
  int value;
  OK(hipDeviceSynchronize());
  OK(hipMemcpy(&value, pointer, sizeof value, hipMemcpyDefault));
  return value;
}

__global__ void set(int* to) { *to = 7; }

int main(int count, char** words) {
  wrong = count > 2;
  for (Case* each = Case::first; each; each = each->next) {
    if (!strcmp(each->name, words[1])) return each->body(), 0;
  }
  return 2;
}
