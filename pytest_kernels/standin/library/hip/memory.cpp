// Allocating, freeing and describing memory, as in hip_memory.cpp, hip_hmm.cpp and hip_mempool.cpp
// of hipamd/src.
#include "advice.h"
#include "capture.h"
#include "devices.h"
#include "hip/calls.h"
#include "hip/layouts.h"
#include "pools.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

using std::size_t;

constexpr unsigned kReadWrite = 3;

void allocate_as(Allocation::Kind kind, void** pointer, size_t size, unsigned flags = 0) {
  refuse_unsafe_call();
  give(pointer, nullptr);
  if (size) give(pointer, allocate(kind, size, flags).address);
}

void allocate_rows(void** pointer, size_t* pitch, hipExtent extent) {
  const u64 alignment = rules().pitch_alignment;
  require(pointer && pitch && extent.width <= -alignment);
  *pitch = (extent.width + alignment - 1) / alignment * alignment;
  require(double(*pitch) * extent.height * extent.depth <= settings().memory_bytes,
          Error::kOutOfMemory);
  allocate_as(Allocation::kDevice, pointer, *pitch * extent.height * extent.depth);
}

Allocation& holder_of(const void* pointer, Error otherwise = Error::kInvalidValue) {
  require(live_at(pointer), otherwise);
  return *live_at(pointer);
}

// The address of a range that lies inside one allocation.
u64 range_at(const void* pointer, size_t count) {
  const Allocation& allocation = holder_of(pointer);
  require(count && count <= allocation.address + allocation.size - u64(pointer));
  return u64(pointer);
}

int host_or_device(int device) { return device == kHostDevice ? device : valid_device(device); }

int memory_type(const Allocation& allocation) {
  if (linked_version() < 6)
    return allocation.is_on_host() ? v5::hipMemoryTypeHost : v5::hipMemoryTypeDevice;
  return allocation.is_on_host() ? v6::hipMemoryTypeHost : v6::hipMemoryTypeDevice;
}

// HIP writes fewer bytes than CUDA for some of these.
void get_attribute(void* value, int attribute, const void* pointer) {
  require(value && pointer);
  const auto set = [&](auto result) { std::memcpy(value, &result, sizeof result); };
  const Allocation* const found = live_at(pointer);
  const auto held = [&](auto otherwise) -> const Allocation& {
    if (!found) set(otherwise), throw Error::kInvalidValue;
    return *found;
  };
  switch (attribute) {
    case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE: return set(memory_type(held(0)));
    case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER: return held(u64(0)), set(pointer);
    case HIP_POINTER_ATTRIBUTE_HOST_POINTER:
      set(held(u64(0)).is_on_host() ? pointer : nullptr);
      return require(found->is_on_host());
    case HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS: return held(false), set(false);
    case HIP_POINTER_ATTRIBUTE_BUFFER_ID: return set(held(0).label + 1);
    case HIP_POINTER_ATTRIBUTE_IS_MANAGED: return set(held(false).kind == Allocation::kManaged);
    case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return set(held(kNoDevice).device);
    case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR: return set(held(u64(0)).address);
    case HIP_POINTER_ATTRIBUTE_RANGE_SIZE: return set(u32(held(0).size));
    case HIP_POINTER_ATTRIBUTE_MAPPED: return held(false), set(true);
    case HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS: return set(found ? found->flags : 0);
  }
  require(attribute > 0 && attribute <= HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE);
  throw Error::kNotSupported;
}

int device_at(const hipMemLocation& location, Error otherwise) {
  require(location.type == kDeviceLocation);
  return valid_device(location.id, otherwise);
}

void allocate_async(void** pointer, size_t size, Pool* pool, void* handle) {
  give(pointer, nullptr);
  Stream& stream = stream_of(handle, Error::kInvalidHandle);
  if (size)
    give(pointer, allocate_from(pool ? *pool : *current_pool(stream.device), stream, size).address);
}

}  // namespace

EXPORT Error hipMalloc(void** pointer, size_t size) {
  return call([&] { allocate_as(Allocation::kDevice, pointer, size); });
}

EXPORT Error hipExtMallocWithFlags(void** pointer, size_t size, unsigned flags) {
  constexpr unsigned kSignal = 2, kLastFlag = 4;
  return call([&] {
    require(flags <= kLastFlag && (flags != kSignal || size == 8));
    allocate_as(flags == kSignal ? Allocation::kPinned : Allocation::kDevice, pointer, size, flags);
  });
}

EXPORT Error hipMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return call([&] { allocate_rows(pointer, pitch, {width, height, 1}); });
}

EXPORT Error hipMemAllocPitch(void** pointer, size_t* pitch, size_t width, size_t height,
                              unsigned element) {
  return call([&] {
    require(width && height && (element == 4 || element == 8 || element == 16));
    allocate_rows(pointer, pitch, {width, height, 1});
  });
}

EXPORT Error hipMalloc3D(hipPitchedPtr* memory, hipExtent extent) {
  return call([&] {
    require(memory);
    allocate_rows(&memory->ptr, &memory->pitch, extent);
    memory->xsize = extent.width, memory->ysize = extent.height;
  });
}

EXPORT Error hipHostMalloc(void** pointer, size_t size, unsigned flags) {
  constexpr unsigned kCoherentAndNot = 0xc0000000;
  return call([&] {
    require((flags & kCoherentAndNot) != kCoherentAndNot);
    allocate_as(Allocation::kPinned, pointer, size, flags);
  });
}

EXPORT Error hipHostAlloc(void** pointer, size_t size, unsigned flags) {
  return hipHostMalloc(pointer, size, flags);
}
EXPORT Error hipMallocHost(void** pointer, size_t size) { return hipHostMalloc(pointer, size, 0); }
EXPORT Error hipMemAllocHost(void** pointer, size_t size) { return hipMallocHost(pointer, size); }

EXPORT Error hipMallocManaged(void** pointer, size_t size, unsigned flags) {
  constexpr unsigned kGlobal = 1, kHost = 2;
  return call([&] {
    require((size || is_cuda()) && (flags == kGlobal || flags == kHost));
    allocate_as(Allocation::kManaged, pointer, size, flags);
  });
}

EXPORT Error hipFree(void* pointer) {
  return call([&] { pointer ? free_now(allocation_to_free(pointer)) : void(); });
}

EXPORT Error hipHostFree(void* pointer) { return hipFree(pointer); }
EXPORT Error hipFreeHost(void* pointer) { return hipFree(pointer); }

EXPORT Error hipHostRegister(void* pointer, size_t size, unsigned flags) {
  constexpr unsigned kAllFlags = 15;
  return call([&] {
    require(pointer && size && flags <= kAllFlags);
    refuse_unsafe_call();
    register_host_memory(u64(pointer), size, flags);
  });
}

EXPORT Error hipHostUnregister(void* pointer) {
  return call([&] {
    require(pointer);
    Allocation& allocation = holder_of(pointer, Error::kHostMemoryNotRegistered);
    require(allocation.kind == Allocation::kRegistered && allocation.address == u64(pointer),
            Error::kHostMemoryNotRegistered);
    free_now(allocation);
  });
}

EXPORT Error hipHostGetDevicePointer(void** on_device, void* pointer, unsigned flags) {
  return call([&] { require(!flags && live_at(pointer)), give(on_device, pointer); });
}

EXPORT Error hipHostGetFlags(unsigned* flags, void* pointer) {
  return call([&] {
    const Allocation& allocation = holder_of(pointer);
    require(allocation.kind == Allocation::kPinned || allocation.kind == Allocation::kManaged);
    give(flags, allocation.flags);
  });
}

EXPORT Error hipMemGetInfo(size_t* available, size_t* total) {
  return call([&] {
    if (available) *available = settings().memory_bytes - used_bytes(current_device());
    if (total) *total = settings().memory_bytes;
  });
}

EXPORT Error hipMemPtrGetInfo(void* pointer, size_t* size) {
  return call([&] { give(size, holder_of(pointer).size); });
}

EXPORT Error hipMemGetAddressRange(void** base, size_t* size, void* pointer) {
  return call([&] {
    const Allocation& allocation = holder_of(pointer, Error::kNotFound);
    if (base) give(base, allocation.address);
    if (size) give(size, allocation.size);
  });
}

EXPORT Error hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  return call([&] {
    require(attributes && pointer);
    *attributes = {};
    if (!live_at(pointer) && linked_version() >= 6) return void(attributes->device = kNoDevice);
    const Allocation& allocation = holder_of(pointer);
    const bool is_managed = allocation.kind == Allocation::kManaged;
    const int type =
        is_managed && linked_version() >= 6 ? +v6::hipMemoryTypeManaged : memory_type(allocation);
    *attributes = {type,       allocation.device,
                   pointer,    allocation.is_on_host() ? pointer : nullptr,
                   is_managed, allocation.flags};
  });
}

EXPORT Error hipPointerGetAttribute(void* value, int attribute, const void* pointer) {
  return call([&] { get_attribute(value, attribute, pointer); });
}

EXPORT Error hipDrvPointerGetAttributes(unsigned count, const int* attributes, void** values,
                                        const void* pointer) {
  return call([&] {
    require(count && attributes && values && pointer);
    for (unsigned n = 0; n < count; ++n) {
      try {
        get_attribute(values[n], attributes[n], pointer);
      } catch (Error) {  // an attribute that the memory lacks keeps its default
      }
    }
  });
}

EXPORT Error hipMemAdvise(const void* pointer, size_t count, int advice, int device) {
  return call([&] {
    const auto give_hint = [&](Hint hint, int setting) {
      if (advice != setting && advice != setting + 1) return false;
      if (hint != Hint::kReadMostly) host_or_device(device);
      return set_hint(hint, range_at(pointer, count), count, device, advice == setting), true;
    };
    require(give_hint(Hint::kReadMostly, hipMemAdviseSetReadMostly) ||
            give_hint(Hint::kPreferredLocation, hipMemAdviseSetPreferredLocation) ||
            give_hint(Hint::kAccessedBy, hipMemAdviseSetAccessedBy) ||
            give_hint(Hint::kCoarseGrain, hipMemAdviseSetCoarseGrain));
  });
}

EXPORT Error hipMemPrefetchAsync(const void* pointer, size_t count, int device, void* stream) {
  return call([&] {
    require(pointer && count);
    Stream& queue = stream_of(stream);
    host_or_device(device);
    require(live_at(pointer), Error::kNotSupported);
    set_hint(Hint::kLastPrefetch, range_at(pointer, count), count, device, true);
    enqueue(queue, nullptr);
  });
}

EXPORT Error hipMemRangeGetAttributes(int** values, const size_t* sizes, const Hint* hints,
                                      size_t number, const void* pointer, size_t count) {
  return call([&] {
    require(values && sizes && hints && number);
    for (size_t n = 0; n < number; ++n) {
      require(hints[n] == Hint::kCoarseGrain || holder_of(pointer).kind == Allocation::kManaged);
      get_hint(hints[n], range_at(pointer, count), count, values[n], sizes[n]);
      if (hints[n] == Hint::kCoarseGrain) *values[n] |= !holder_of(pointer).is_on_host();
    }
  });
}

EXPORT Error hipMemRangeGetAttribute(int* value, size_t size, Hint hint, const void* pointer,
                                     size_t count) {
  return hipMemRangeGetAttributes(&value, &size, &hint, 1, pointer, count);
}

// HIP checks the arguments, and does nothing more.
EXPORT Error hipStreamAttachMemAsync(void* stream, void* pointer, size_t size, unsigned flags) {
  constexpr unsigned kGlobal = 1, kHost = 2, kSingle = 4;
  return call([&] {
    stream_of(stream);
    require(flags == kGlobal || flags == kHost || (flags == kSingle && stream));
    require(holder_of(pointer).size == size || !size);
  });
}

EXPORT Error hipMallocAsync(void** pointer, size_t size, void* stream) {
  return call([&] { allocate_async(pointer, size, nullptr, stream); });
}

EXPORT Error hipMallocFromPoolAsync(void** pointer, size_t size, void* pool, void* stream) {
  return call([&] { allocate_async(pointer, size, &pool_of(pool), stream); });
}

EXPORT Error hipFreeAsync(void* pointer, void* stream) {
  return call([&] {
    Stream& queue = stream_of(stream, Error::kInvalidHandle);
    Allocation& allocation = allocation_to_free(pointer);
    allocation.pool || queue.capture ? free_in_order(queue, allocation) : free_now(allocation);
  });
}

EXPORT Error hipDeviceGetDefaultMemPool(void** pool, int device) {
  return call([&] { give(pool, &default_pool(valid_device(device))); });
}

EXPORT Error hipDeviceGetMemPool(void** pool, int device) {
  return call([&] { give(pool, current_pool(valid_device(device, Error::kInvalidValue))); });
}

EXPORT Error hipDeviceSetMemPool(int device, void* pool) {
  return call([&] {
    require(pool_of(pool).device == valid_device(device, Error::kInvalidValue),
            Error::kInvalidDevice);
    current_pool(device) = &pool_of(pool);
  });
}

EXPORT Error hipMemPoolCreate(void** pool, const hipMemPoolProps* properties) {
  constexpr int kPinned = 1;
  return call([&] {
    require(pool && properties && properties->allocType == kPinned);
    Pool& made = create_pool(device_at(properties->location, Error::kInvalidValue));
    if (linked_version() >= 6) made.limit = properties->maxSize;
    *pool = &made;
  });
}

EXPORT Error hipMemPoolDestroy(void* pool) {
  return call([&] { destroy_pool(pool_of(pool)); });
}

EXPORT Error hipMemPoolTrimTo(void* pool, size_t) {
  return call([&] { pool_of(pool); });
}

EXPORT Error hipMemPoolGetAttribute(void* pool, int attribute, void* value) {
  return call([&] { pool_of(pool).get(attribute, value); });
}

EXPORT Error hipMemPoolSetAttribute(void* pool, int attribute, const void* value) {
  return call([&] { pool_of(pool).set(attribute, value); });
}

EXPORT Error hipMemPoolSetAccess(void* pool, const hipMemAccessDesc* list, size_t count) {
  return call([&] {
    require(list);
    for (const auto* each = list; each < list + count; ++each) {
      const int device = device_at(each->location, Error::kInvalidDevice);
      require(each->flags, Error::kInvalidDevice);
      require(each->flags <= kReadWrite);
      pool_of(pool).access[device] = each->flags;
    }
  });
}

EXPORT Error hipMemPoolGetAccess(unsigned* flags, void* handle, const hipMemLocation* location) {
  return call([&] {
    require(location);
    Pool& pool = pool_of(handle);
    const int device = device_at(*location, Error::kInvalidValue);
    give(flags, device == pool.device ? kReadWrite : pool.access[device]);
  });
}

}  // namespace pk::standin::hip
