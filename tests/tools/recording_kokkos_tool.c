// A Kokkos tool that prints each call. With PARTIAL it has two callbacks, and with CHAINS it loads
// the next library itself, as Kokkos's sampler does.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  char name[64];
} Space;

static int place;
static uint64_t handles = 40;

void kokkosp_begin_parallel_for(const char* name, uint32_t device, uint64_t* handle) {
  *handle = ++handles;
  printf("@%d for %s on %x\n", place, name, device);
}

void kokkosp_init_library(int sequence, uint64_t version, uint32_t devices, void* info) {
  place = sequence;
  printf("@%d init %lu\n", place, version);
#ifdef CHAINS
  dlopen(strchr(getenv("KOKKOS_TOOLS_LIBS"), ';') + 1, RTLD_NOW);
#endif
}

#ifndef PARTIAL
void kokkosp_finalize_library(void) { printf("@%d finalize\n", place); }
void kokkosp_end_parallel_for(uint64_t handle) { printf("@%d end for %lu\n", place, handle); }
void kokkosp_begin_fence(const char* name, uint32_t device, uint64_t* handle) { *handle = 7; }
void kokkosp_end_fence(uint64_t handle) { printf("@%d fence %lu\n", place, handle); }
void kokkosp_push_profile_region(const char* name) { printf("@%d push %s\n", place, name); }
void kokkosp_pop_profile_region(void) { printf("@%d pop\n", place); }
void kokkosp_end_deep_copy(void) { printf("@%d copied\n", place); }

void kokkosp_allocate_data(Space space, const char* label, const void* at, uint64_t size) {
  printf("@%d allocate %s %s %lu\n", place, space.name, label, size);
}

void kokkosp_deallocate_data(Space space, const char* label, const void* at, uint64_t size) {
  printf("@%d deallocate %s %s %lu\n", place, space.name, label, size);
}

void kokkosp_begin_deep_copy(Space to, const char* to_label, const void* to_at, Space from,
                             const char* from_label, const void* from_at, uint64_t size) {
  printf("@%d copy %s from %s to %s %lu\n", place, to_label, from.name, to.name, size);
}
#endif
