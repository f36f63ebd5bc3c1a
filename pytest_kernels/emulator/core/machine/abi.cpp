#include "machine/abi.h"

#include "memory/memory.h"

namespace pk {
namespace {

template <class T> void put(std::string& data, std::size_t offset, u64 number) {
  std::memcpy(&data[offset], &number, sizeof(T));
}

}  // namespace

std::string dispatch_packet(const Dim3& grid, const Dim3& block, u64 lds_bytes) {
  std::string packet(64, 0);
  put<u16>(packet, 2, 3);  // the number of dimensions
  for (int axis = 0; axis < 3; ++axis) {
    put<u16>(packet, 4 + 2 * axis, block[axis]);
    put<u32>(packet, 12 + 4 * axis, grid[axis] * block[axis]);
  }
  put<u32>(packet, 28, lds_bytes);
  return packet;
}

std::string queue() {
  std::string data(256, 0);
  put<u32>(data, 64, kLdsAperture);
  put<u32>(data, 68, kPrivateAperture);
  return data;
}

std::string implicit_arguments(int code_object_version, const Dim3& grid, const Dim3& block,
                               u64 shared, const ImplicitPointers& pointers) {
  std::string data(256, 0);
  if (code_object_version < 5) {
    // A printf buffer takes the place of the hostcalls' one.
    put<u64>(data, 24, pointers.printf_buffer ? pointers.printf_buffer : pointers.hostcalls);
    put<u64>(data, 48, pointers.grid_info);
    return data;
  }
  for (int axis = 0; axis < 3; ++axis) {
    put<u32>(data, 4 * axis, grid[axis]);
    put<u16>(data, 12 + 2 * axis, block[axis]);
  }
  put<u16>(data, 64, 3);  // the number of dimensions
  put<u64>(data, 72, pointers.printf_buffer);
  put<u64>(data, 80, pointers.hostcalls);
  put<u64>(data, 88, pointers.grid_info);
  put<u64>(data, 96, pointers.heap_state);
  put<u32>(data, 120, shared);
  return data;
}

std::string grid_info(const Dim3& grid, const Dim3& block) {
  std::string info(kGridBarrierOffset + 4, 0);
  put<u32>(info, 12, 1);  // the number of grids
  put<u64>(info, 24, volume(grid) * volume(block));
  put<u32>(info, 40, volume(grid));
  return info;
}

}  // namespace pk
