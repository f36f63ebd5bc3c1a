// Copies and fills, as in hipamd/src/hip_memory.cpp.
//
// Some calls without `Async` in their name return before they finish. HIP 5.2 waited in all of
// them, but HIP 5.6 does not, so a program that relies on that has a race in every version here.
#include "hip/copies.h"

#include "capture.h"
#include "cuda/copies.h"
#include "devices.h"
#include "hip/calls.h"
#include "modules.h"

namespace pk::standin::hip {
namespace {

using std::size_t;
enum Form { kPlain, kAsync };

// Of the plain calls, only hipMemcpyWithStream can be captured.
Stream& stream_for(void* handle, Form form) {
  Stream& stream = stream_of(handle);
  if (is_cuda()) {
    if (form == kPlain && stream.capture) refuse_wait_for(stream);
  } else if (form == kPlain && (!stream.capture || handle == per_thread())) {
    refuse_during_any_capture(Error::kCaptureImplicit);
  }
  return stream;
}

void copy_bytes(const CopyRequest& request, void* handle, Form form) {
  Stream& stream = stream_for(handle, form);
  const auto& [to, from, extent, kind] = request;
  if (!extent.bytes()) return;
  check_kind(request);
  if (is_cuda()) return cuda::copy_and_wait(stream, to, from, extent, form == kAsync);
  if (to.address == from.address && kind == hipMemcpyDefault) return;
  const Allocation *target = device_memory_at(to.address), *source = device_memory_at(from.address);
  const bool is_within_device = target && source && target->device == source->device;
  // Since HIP 7, a pageable source is only staged, and a copy within pinned memory waits.
  const bool is_host_bound = linked_version() < 7
                                 ? is_pageable(to.address) || is_pageable(from.address)
                                 : !target && !source;
  const bool waits = is_host_bound || (form == kPlain && !is_within_device);
  const auto completion = copy(stream, to, from, extent);
  if (waits) synchronize({completion});
}

void copy_rows(const CopyRequest& request, void* handle, Form form) {
  Stream& stream = stream_for(handle, form);
  const auto& [to, from, extent, kind] = request;
  if (!extent.bytes()) return;
  check_kind(request);
  if (is_cuda()) return cuda::copy_and_wait(stream, to, from, extent, form == kAsync);
  const bool is_between_devices = device_memory_at(to.address) && device_memory_at(from.address);
  const auto completion = copy(stream, to, from, extent);
  if (kind == hipMemcpyHostToHost || (form == kPlain && !is_between_devices))
    synchronize({completion});
}

Error copy_1d(void* to, const void* from, size_t size, unsigned kind, void* stream, Form form) {
  return call([&] { copy_bytes({to, from, {size}, kind}, stream, form); });
}

Error copy_2d(Rows to, Rows from, Extent extent, unsigned kind, void* stream, Form form) {
  return call([&] {
    require(!extent.bytes() || extent.width <= std::min(to.pitch, from.pitch),
            is_cuda() && extent.height == 1 ? Error::kInvalidValue : Error::kInvalidPitchValue);
    copy_rows({to, from, extent, kind}, stream, form);
  });
}

template <class Parameters> Error copy_3d(const Parameters* parameters, void* stream, Form form) {
  return call([&] { copy_rows(request_of(parameters), stream, form); });
}

void* address_in(const void* symbol, size_t offset) {
  return reinterpret_cast<void*>(variable_of(symbol).address + offset);
}

Error to_symbol(const void* symbol, const void* from, size_t size, size_t offset, unsigned kind,
                void* stream, Form form) {
  return call([&] {
    require(kind != hipMemcpyHostToHost && kind != hipMemcpyDeviceToHost,
            Error::kInvalidMemcpyDirection);
    copy_bytes({address_in(symbol, offset), from, {size}, kind}, stream, form);
  });
}

Error from_symbol(void* to, const void* symbol, size_t size, size_t offset, unsigned kind,
                  void* stream, Form form) {
  return call([&] {
    require(kind != hipMemcpyHostToHost && kind != hipMemcpyHostToDevice,
            Error::kInvalidMemcpyDirection);
    copy_bytes({to, address_in(symbol, offset), {size}, kind}, stream, form);
  });
}

Rows rows_at(const void* start, u64 pitch, u64 height, hipPos position) {
  Rows rows(start, pitch, pitch * height);
  require(start);
  rows.address = rows.at(position.y, position.z) + position.x;
  return rows;
}

void* end_of(int memory_type, void* host, void* device) {
  const int host_type = linked_version() < 6 ? +v5::hipMemoryTypeHost : +v6::hipMemoryTypeHost;
  return memory_type == host_type ? host : device;
}

template <class Size> CopyRequest driver_request(const DriverCopy<Size>& p) {
  const Extent extent{p.WidthInBytes, p.Height, p.Depth};
  if (!extent.bytes()) return {nullptr, nullptr, extent, hipMemcpyDefault};
  // A pitch or a height of 0 is that of the copy itself.
  const auto either = [](u64 given, u64 least) {
    require(!given || given >= least);
    return given ? given : least;
  };
  const auto height = [&](u64 given) {
    return p.Depth > 1 || !given ? either(given, p.Height) : given;
  };
  return {rows_at(end_of(p.dstMemoryType, p.dstHost, p.dstDevice), either(p.dstPitch, extent.width),
                  height(p.dstHeight), {p.dstXInBytes, p.dstY, p.dstZ}),
          rows_at(end_of(p.srcMemoryType, p.srcHost, p.srcDevice), either(p.srcPitch, extent.width),
                  height(p.srcHeight), {p.srcXInBytes, p.srcY, p.srcZ}),
          extent, hipMemcpyDefault};
}

// A plain fill of device memory returns before it finishes, but in HIP only from its start.
template <class T> Error fill_with(T value, Rows to, Extent extent, void* handle, Form form) {
  return call([&] {
    Stream& stream = stream_for(handle, form);
    if (!extent.bytes()) return;
    extent.width *= sizeof value;
    require(extent.height * extent.depth == 1 || extent.width <= to.pitch);
    const Allocation* const target = device_memory_at(to.address);
    const bool waits = form == kPlain && !(target && (is_cuda() || target->address == to.address));
    const auto completion =
        fill(stream, to, extent, {reinterpret_cast<const char*>(&value), sizeof value});
    if (waits) synchronize({completion});
  });
}

Error fill_3d(hipPitchedPtr to, int value, hipExtent extent, void* stream, Form form) {
  return fill_with<u8>(value, {to.ptr, to.pitch, to.pitch * (to.ysize ? to.ysize : extent.height)},
                       {extent.width, extent.height, extent.depth}, stream, form);
}

}  // namespace

void check_kind(const CopyRequest& request) {
  const auto& [to, from, extent, kind] = request;
  require(to.address && from.address);
  require(kind <= hipMemcpyDefault || (kind == hipMemcpyDeviceToDeviceNoCU && !is_cuda()),
          Error::kInvalidMemcpyDirection);
  const bool is_to_pageable = is_pageable(to.address), is_from_pageable = is_pageable(from.address);
  require(kind == hipMemcpyHostToHost || kind == hipMemcpyDefault || !is_to_pageable ||
          !is_from_pageable);
  if (linked_version() < 7) return;
  require(kind != hipMemcpyHostToDevice || !is_to_pageable);
  require(kind != hipMemcpyDeviceToHost || !is_from_pageable);
  require(kind != hipMemcpyDeviceToDevice || !is_cuda() || !(is_to_pageable || is_from_pageable));
}

CopyRequest request_of(const hipMemcpy3DParms* parameters) {
  require(parameters && !parameters->srcArray && !parameters->dstArray);
  const auto [width, height, depth] = parameters->extent;
  if (is_cuda() && !(width && height && depth)) return {nullptr, nullptr, {0}, parameters->kind};
  const auto rows = [width = width](const hipPitchedPtr& memory, hipPos position) {
    require(memory.pitch >= (is_cuda() ? width : memory.xsize), Error::kInvalidPitchValue);
    require(width + position.x <= memory.pitch);
    return rows_at(memory.ptr, memory.pitch, memory.ysize, position);
  };
  return {rows(parameters->dstPtr, parameters->dstPos),
          rows(parameters->srcPtr, parameters->srcPos),
          {width, height, depth},
          parameters->kind};
}

CopyRequest request_of(const v6::HIP_MEMCPY3D* parameters) {
  require(parameters);
  if (linked_version() >= 6) return driver_request(*parameters);
  return driver_request(*reinterpret_cast<const v5::HIP_MEMCPY3D*>(parameters));
}

CopyRequest request_of(const hip_Memcpy2D* p) {
  require(p);
  return driver_request<size_t>({p->srcXInBytes,
                                 p->srcY,
                                 0,
                                 0,
                                 p->srcMemoryType,
                                 p->srcHost,
                                 p->srcDevice,
                                 p->srcArray,
                                 p->srcPitch,
                                 0,
                                 p->dstXInBytes,
                                 p->dstY,
                                 0,
                                 0,
                                 p->dstMemoryType,
                                 p->dstHost,
                                 p->dstDevice,
                                 p->dstArray,
                                 p->dstPitch,
                                 0,
                                 p->WidthInBytes,
                                 p->Height,
                                 1});
}

const Allocation& variable_of(const void* symbol) {
  const auto entry = registered_variables().find(symbol);
  require(entry != registered_variables().end(), Error::kInvalidSymbol);
  const Allocation* variable = entry->second.module->variable(entry->second.name, current_device());
  require(variable, Error::kInvalidSymbol);
  return *variable;
}

// Each of these defines a call's plain and its asynchronous form. The body has `stream` and `form`.
#define LIST(...) __VA_ARGS__
#define FORMS(name, suffix, null, parameters, ...)                  \
  EXPORT Error name##suffix(LIST parameters) {                      \
    void* const stream = null;                                      \
    const Form form = kPlain;                                       \
    return __VA_ARGS__;                                             \
  }                                                                 \
  EXPORT Error name##Async##suffix(LIST parameters, void* handle) { \
    void* const stream = handle ? handle : null;                    \
    const Form form = kAsync;                                       \
    return __VA_ARGS__;                                             \
  }
#define TWO_FORMS(name, ...) FORMS(name, , nullptr, __VA_ARGS__)
// This adds the two that `-fgpu-default-stream=per-thread` calls.
#define FOUR_FORMS(name, ...) \
  TWO_FORMS(name, __VA_ARGS__) FORMS(name, _spt, per_thread(), __VA_ARGS__)

// clang-format off
FOUR_FORMS(hipMemcpy, (void* to, const void* from, size_t size, unsigned kind),
           copy_1d(to, from, size, kind, stream, form))
TWO_FORMS(hipMemcpyHtoD, (void* to, const void* from, size_t size),
          copy_1d(to, from, size, hipMemcpyHostToDevice, stream, form))
TWO_FORMS(hipMemcpyDtoH, (void* to, const void* from, size_t size),
          copy_1d(to, from, size, hipMemcpyDeviceToHost, stream, form))
TWO_FORMS(hipMemcpyDtoD, (void* to, const void* from, size_t size),
          copy_1d(to, from, size, hipMemcpyDeviceToDevice, stream, form))
FOUR_FORMS(hipMemcpyToSymbol,
           (const void* symbol, const void* from, size_t size, size_t offset, unsigned kind),
           to_symbol(symbol, from, size, offset, kind, stream, form))
FOUR_FORMS(hipMemcpyFromSymbol,
           (void* to, const void* symbol, size_t size, size_t offset, unsigned kind),
           from_symbol(to, symbol, size, offset, kind, stream, form))
FOUR_FORMS(hipMemcpy2D,
           (void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
            size_t height, unsigned kind),
           copy_2d({to, to_pitch}, {from, from_pitch}, {width, height}, kind, stream, form))
FOUR_FORMS(hipMemcpy3D, (const hipMemcpy3DParms* parameters), copy_3d(parameters, stream, form))
TWO_FORMS(hipDrvMemcpy3D, (const v6::HIP_MEMCPY3D* parameters), copy_3d(parameters, stream, form))
TWO_FORMS(hipMemcpyParam2D, (const hip_Memcpy2D* parameters), copy_3d(parameters, stream, form))

FOUR_FORMS(hipMemset, (void* to, int value, size_t size),
           fill_with<u8>(value, to, {size}, stream, form))
TWO_FORMS(hipMemsetD8, (void* to, u8 value, size_t count),
          fill_with(value, to, {count}, stream, form))
TWO_FORMS(hipMemsetD16, (void* to, u16 value, size_t count),
          fill_with(value, to, {count}, stream, form))
TWO_FORMS(hipMemsetD32, (void* to, u32 value, size_t count),
          fill_with(value, to, {count}, stream, form))
FOUR_FORMS(hipMemset2D, (void* to, size_t pitch, int value, size_t width, size_t height),
           fill_with<u8>(value, {to, pitch}, {width, height}, stream, form))
FOUR_FORMS(hipMemset3D, (hipPitchedPtr to, int value, hipExtent extent),
           fill_3d(to, value, extent, stream, form))
// clang-format on

EXPORT Error hipMemcpyWithStream(void* to, const void* from, size_t size, unsigned kind,
                                 void* stream) {
  return copy_1d(to, from, size, kind, stream, kPlain);
}

EXPORT Error hipDrvMemcpy2DUnaligned(const hip_Memcpy2D* parameters) {
  return hipMemcpyParam2D(parameters);
}

EXPORT Error hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t size, void* stream) {
  return call([&] {
    valid_device(to_device), valid_device(from_device);
    copy_bytes({to, from, {size}, hipMemcpyDeviceToDevice}, stream, kAsync);
  });
}

// The host does not wait for this copy, but the null stream of the target's device does.
EXPORT Error hipMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                           size_t size) {
  return call([&] {
    valid_device(to_device), valid_device(from_device);
    copy_bytes({to, from, {size}, hipMemcpyDeviceToDevice}, nullptr, kAsync);
    if (const Allocation* const target = size ? allocation_at(u64(to)) : nullptr)
      enqueue(null_stream(target->device), nullptr, {stream_of(nullptr).last});
  });
}

EXPORT Error hipGetSymbolAddress(void** address, const void* symbol) {
  return call([&] { require(address), give(address, variable_of(symbol).address); });
}

EXPORT Error hipGetSymbolSize(size_t* size, const void* symbol) {
  return call([&] { require(size), give(size, variable_of(symbol).size); });
}

}  // namespace pk::standin::hip
