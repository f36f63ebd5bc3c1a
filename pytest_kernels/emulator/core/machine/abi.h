// The data that the HIP runtime passes beside a kernel's arguments; see LLVM's AMDGPUUsage.
#pragma once

#include <string>

#include "lanes.h"

namespace pk {

using Dim3 = std::array<u32, 3>;
inline u64 volume(const Dim3& sizes) { return u64(sizes[0]) * sizes[1] * sizes[2]; }

std::string dispatch_packet(const Dim3& grid, const Dim3& block, u64 lds_bytes);

// An `amd_queue_t`, of which device code reads only the apertures.
std::string queue();

// The addresses among the implicit arguments. Each is 0 if the launch has no such buffer.
struct ImplicitPointers {
  u64 hostcalls, grid_info, printf_buffer, heap_state;
};
std::string implicit_arguments(int code_object_version, const Dim3& grid, const Dim3& block,
                               u64 shared, const ImplicitPointers& pointers);

// The `mg_info` of a cooperative launch, and after it the emulator's own barrier counter.
constexpr u64 kGridBarrierOffset = 64;
std::string grid_info(const Dim3& grid, const Dim3& block);

}  // namespace pk
