// What NVTX and ITT load in a profiler's place, or rocprofv3 preloads.
// It prints the ranges that reach it.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int push(const char* name) { return printf("@ push %s\n", name), fflush(stdout); }
static int pop(void) { return printf("@ pop\n"), fflush(stdout); }

int roctxRangePushA(const char* name) { return push(name); }
int roctxRangePop(void) { return pop(); }

// NVTX hands out a table of slots for each group of its functions.
enum { kCallbacks = 1, kCore2 = 5, kPush = 4, kPop = 5, kRegisterString = 10, kCreateDomain = 12 };

typedef struct {
  char other_fields[40];
  const char* message;
} Attributes;

typedef struct {
  size_t size;
  int (*table_of)(int group, void**** slots, unsigned* count);
} Callbacks;

static int nvtx_push(void* domain, const Attributes* range) { return push(range->message); }
static void* nvtx_string(void* domain, const char* text) { return strdup(text); }

int InitializeInjectionNvtx2(const Callbacks* (*exported)(uint32_t)) {
  void*** slots;
  unsigned count;
  exported(kCallbacks)->table_of(kCore2, &slots, &count);
  *slots[kPush] = nvtx_push, *slots[kPop] = pop;
  *slots[kRegisterString] = nvtx_string, *slots[kCreateDomain] = strdup;
  return 1;
}

// ITT finds these by name.
typedef struct {
  uint64_t words[3];
} Id;

static int enabled_domain[16] = {1};

const char* __itt_api_version(void) { return "recording"; }
void* __itt_domain_create(const char* name) { return enabled_domain; }
void __itt_task_begin(void* domain, Id task, Id parent, char** name) { push(*name); }
void __itt_task_end(void* domain) { pop(); }

char** __itt_string_handle_create(const char* text) {
  char** handle = calloc(8, sizeof(char*));
  *handle = strdup(text);
  return handle;
}
