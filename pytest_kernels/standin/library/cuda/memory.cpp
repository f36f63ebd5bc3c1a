// Freeing and describing memory. CUDA is stricter than HIP about the kind of each pointer.
#include "capture.h"
#include "cuda/api.h"
#include "devices.h"
#include "pools.h"
#include "supervisor.h"

namespace pk::standin::cuda {
namespace {

constexpr unsigned kMapped = 2;

bool is(Allocation::Kind kind, const void* pointer) {
  return live_at(pointer) && live_at(pointer)->kind == kind;
}

// Stream-ordered memory is freed at once, though streams may still be using it.
void free_without_waiting(Allocation& allocation) {
  Stream& stream = create_stream(allocation.device, false, "the host");
  stream.timeline->call_site = 0;
  for (const PageAccess& access : accesses_to(allocation.address / kPageBytes))
    if (access.actor->what == Actor::kAllocation)
      stream.clock.join(access.actor->timeline, access.actor->tick);
  free_in_order(stream, allocation);
  // The free is before all later work, such as a graph's next launch, which allocates it again.
  Clock freed;
  freed.join(stream.timeline, stream.timeline->ticks);
  retire(freed);
  destroy_stream(stream);
}

Error free_async(void* pointer, void* handle) {
  return call([&] {
    Stream& stream = stream_of(handle);
    if (!pointer) return;
    Allocation& allocation = allocation_to_free(pointer);
    require(allocation.kind != Allocation::kManaged, Error::kNotSupported);
    require(allocation.kind == Allocation::kDevice);
    // A graph may free only what a graph allocates.
    if (stream.capture) graph_memory_at(pointer);
    free_in_order(stream, allocation);
  });
}

// The number by which CUDA 12 and HIP know the place. The host is one NUMA node.
int device_at(cudaMemLocation location) {
  if (location.type >= cudaMemLocationTypeHost) return kHostDevice;
  return location.type == cudaMemLocationTypeDevice && location.id >= 0 ? location.id : kNoDevice;
}

Error advise(const void* pointer, size_t count, int advice, int device) {
  return after(
      [&] {
        require(is(Allocation::kManaged, pointer) && advice <= hip::hipMemAdviseUnsetAccessedBy);
        const bool has_place = advice == hip::hipMemAdviseSetPreferredLocation ||
                               advice >= hip::hipMemAdviseSetAccessedBy;
        if (!has_place) device = kHostDevice;
        if (device != kHostDevice) valid_device(device, Error::kInvalidValue);
      },
      [&] { return hip::hipMemAdvise(pointer, count, advice, device); });
}

Error prefetch(const void* pointer, size_t count, int device, unsigned flags, void* stream) {
  return after(
      [&] {
        require(is(Allocation::kManaged, pointer) && !flags);
        if (stream_of(stream).capture) refuse_wait_for(stream_of(stream));
      },
      [&] { return hip::hipMemPrefetchAsync(pointer, count, device, stream); });
}

Error prefetch(const void* pointer, size_t count, Word place, Word second, Word third,
               void* null_stream) {
  const auto stream = [&](void* given) { return given ? given : null_stream; };
  return version() < 13
             ? prefetch(pointer, count, int(place.bits), 0, stream(second))
             : prefetch(pointer, count, device_at(place.location()), second.bits, stream(third));
}

Error attach(void* stream, void* pointer, size_t size, unsigned flags) {
  return after([&] { require(is(Allocation::kManaged, pointer)); },
               [&] { return hip::hipStreamAttachMemAsync(stream, pointer, size, flags); });
}

}  // namespace

EXPORT Error cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  constexpr unsigned kAllFlags = 7;
  return after([&] { require(flags <= kAllFlags); },
               [&] { return hip::hipHostMalloc(pointer, size, flags); });
}

EXPORT Error cudaFree(void* pointer) {
  return call([&] {
    refuse_unsafe_call();
    if (!pointer) return;
    Allocation& allocation = allocation_to_free(pointer);
    require(allocation.kind != Allocation::kPinned);
    allocation.pool ? free_without_waiting(allocation) : free_now(allocation);
  });
}

EXPORT Error cudaFreeHost(void* pointer) {
  return call([&] {
    if (!pointer) return;
    Allocation& allocation = allocation_to_free(pointer);
    require(allocation.kind == Allocation::kPinned);
    free_now(allocation);
  });
}

EXPORT Error cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return after([&] { require(!live_at(pointer) || is(Allocation::kRegistered, pointer)); },
               [&] { return hip::hipHostRegister(pointer, size, flags); });
}

EXPORT Error cudaHostUnregister(void* pointer) {
  return after(
      [&] {
        if (const Allocation* const found = live_at(pointer))
          require(found->kind == Allocation::kRegistered && found->address == u64(pointer));
      },
      [&] { return hip::hipHostUnregister(pointer); });
}

EXPORT Error cudaHostGetDevicePointer(void** on_device, void* pointer, unsigned flags) {
  return call([&] {
    require(!flags && (is(Allocation::kPinned, pointer) || is(Allocation::kRegistered, pointer)));
    give(on_device, pointer);
  });
}

EXPORT Error cudaHostGetFlags(unsigned* flags, void* pointer) {
  return call([&] {
    const Allocation* const found = live_at(pointer);
    require(found && found->is_on_host());
    give(flags, kMapped | (found->kind == Allocation::kManaged ? 0 : found->flags));
  });
}

EXPORT Error cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return call([&] {
    const Allocation* const found = live_at(pointer);
    if (!found) return give(attributes, cudaPointerAttributes{0, kNoDevice, nullptr, pointer});
    const int type = found->kind == Allocation::kManaged ? cudaMemoryTypeManaged
                     : found->is_on_host()               ? cudaMemoryTypeHost
                                                         : cudaMemoryTypeDevice;
    give(attributes, cudaPointerAttributes{type, found->device, pointer,
                                           found->is_on_host() ? pointer : nullptr});
  });
}

EXPORT Error cudaMemAdvise_v2(const void* pointer, size_t count, int advice, cudaMemLocation at) {
  return advise(pointer, count, advice, device_at(at));
}

EXPORT Error cudaMemAdvise(const void* pointer, size_t count, int advice, Word place) {
  return advise(pointer, count, advice,
                version() < 13 ? int(place.bits) : device_at(place.location()));
}

EXPORT Error cudaMemPrefetchAsync(const void* pointer, size_t count, Word a, Word b, Word c) {
  return prefetch(pointer, count, a, b, c, nullptr);
}

EXPORT Error cudaMemPrefetchAsync_ptsz(const void* pointer, size_t count, Word a, Word b, Word c) {
  return prefetch(pointer, count, a, b, c, per_thread());
}

// The later attributes give the type or the id of one of the two locations.
EXPORT Error cudaMemRangeGetAttribute(int* value, size_t size, int attribute, const void* pointer,
                                      size_t count) {
  const int part = attribute - cudaMemRangeAttributePreferredLocationType;
  const bool is_part = part >= 0 && attribute <= cudaMemRangeAttributeLastPrefetchLocationId;
  const Hint hint = !is_part   ? Hint(attribute)
                    : part < 2 ? Hint::kPreferredLocation
                               : Hint::kLastPrefetch;
  const Error error =
      after([&] { require(hint <= Hint::kLastPrefetch); },
            [&] { return hip::hipMemRangeGetAttribute(value, size, hint, pointer, count); });
  if (error == Error::kSuccess && is_part && part % 2 == 0)
    *value = *value >= 0             ? cudaMemLocationTypeDevice
             : *value == kHostDevice ? cudaMemLocationTypeHost
                                     : 0;
  return error;
}

EXPORT Error cudaMemRangeGetAttributes(int** values, const size_t* sizes, const int* attributes,
                                       size_t number, const void* pointer, size_t count) {
  Error error = call([&] { require(values && sizes && attributes && number); });
  for (size_t n = 0; n < number && error == Error::kSuccess; ++n)
    error = cudaMemRangeGetAttribute(values[n], sizes[n], attributes[n], pointer, count);
  return error;
}

// clang-format off
STREAM_FORMS(cudaFreeAsync, (void* pointer, void* stream), free_async(pointer, stream))
STREAM_FORMS(cudaMallocAsync, (void** pointer, size_t size, void* stream),
             hip::hipMallocAsync(pointer, size, stream))
STREAM_FORMS(cudaMallocFromPoolAsync, (void** pointer, size_t size, void* pool, void* stream),
             hip::hipMallocFromPoolAsync(pointer, size, pool, stream))
STREAM_FORMS(cudaMemPrefetchAsync_v2,
             (const void* pointer, size_t count, cudaMemLocation at, unsigned flags, void* stream),
             prefetch(pointer, count, device_at(at), flags, stream))
STREAM_FORMS(cudaStreamAttachMemAsync, (void* stream, void* pointer, size_t size, unsigned flags),
             attach(stream, pointer, size, flags))
// clang-format on

}  // namespace pk::standin::cuda
