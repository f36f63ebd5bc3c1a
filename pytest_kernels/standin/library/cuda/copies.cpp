#include "cuda/copies.h"

#include "cuda/api.h"
#include "devices.h"

namespace pk::standin::cuda {
namespace {

// A longer copy from pageable memory may still be under way when `cudaMemcpy` returns. On an H100,
// another stream then saw old values in every trial with 1 MiB, and in none up to this size.
constexpr u64 kMostImmediateBytes = 64 << 10;

bool is_managed(u64 address) {
  const Allocation* const allocation = allocation_at(address);
  return allocation && allocation->kind == Allocation::kManaged;
}

// The host does not wait, but the copy follows and precedes the work of both devices.
void copy_between(int source, int target, Stream& stream, Rows to, Rows from, Extent extent) {
  for (const int device : {source, target}) enqueue(stream, nullptr, unfinished(device));
  const auto completion = copy(stream, to, from, extent);
  for (const int device : {source, target}) enqueue(null_stream(device), nullptr, {completion});
}

template <class F> Error copy_3d(const cudaMemcpy3DPeerParms* p, F copy) {
  return after([&] { require(p), valid_device(p->srcDevice), valid_device(p->dstDevice); },
               [&] {
                 const hip::hipMemcpy3DParms same{
                     p->srcArray, p->srcPos, p->srcPtr, p->dstArray,
                     p->dstPos,   p->dstPtr, p->extent, hip::hipMemcpyDefault};
                 return copy(&same);
               });
}

}  // namespace

void copy_and_wait(Stream& stream, Rows to, Rows from, Extent extent, bool is_async) {
  const Allocation *target = device_memory_at(to.address), *source = device_memory_at(from.address);
  if (!is_async && target && source && target->device != source->device)
    return copy_between(source->device, target->device, stream, to, from, extent);
  if (!is_async && target && is_pageable(from.address) && extent.bytes() > kMostImmediateBytes) {
    synchronize({enqueue(stream, nullptr)});
    return void(copy(stream, to, from, extent));
  }
  const bool is_within_host =
      !target && !source && !is_managed(to.address) && !is_managed(from.address);
  const bool waits = is_async ? is_within_host : !(target && source);
  const auto completion = copy(stream, to, from, extent);
  if (waits) synchronize({completion});
}

EXPORT Error cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                            size_t size) {
  return after([&] { valid_device(to_device), valid_device(from_device); },
               [&] { return hip::hipMemcpy(to, from, size, hip::hipMemcpyDeviceToDevice); });
}

EXPORT Error cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* p) {
  return copy_3d(p, hip::hipMemcpy3D);
}

EXPORT Error cudaMemcpy3DPeer_ptds(const cudaMemcpy3DPeerParms* p) {
  return copy_3d(p, hip::hipMemcpy3D_spt);
}

STREAM_FORMS(cudaMemcpy3DPeerAsync, (const cudaMemcpy3DPeerParms* p, void* stream),
             copy_3d(p, [&](auto* same) { return hip::hipMemcpy3DAsync(same, stream); }))

}  // namespace pk::standin::cuda
