// Allocating and freeing memory.
#include "hip/api.h"
#include "transfers.h"

namespace pk::standin::hip {
namespace {

Error allocate_as(Allocation::Kind kind, void** pointer, std::size_t size, unsigned flags) {
  return call([&] {
    give(pointer, nullptr);
    if (size) give(pointer, allocate(kind, size, flags).address);
  });
}

}  // namespace

EXPORT Error hipMalloc(void** pointer, std::size_t size) {
  return allocate_as(Allocation::kDevice, pointer, size, 0);
}

EXPORT Error hipHostMalloc(void** pointer, std::size_t size, unsigned flags) {
  return allocate_as(Allocation::kPinned, pointer, size, flags);
}

EXPORT Error hipMallocManaged(void** pointer, std::size_t size, unsigned flags) {
  return allocate_as(Allocation::kManaged, pointer, size, flags);
}

EXPORT Error hipFree(void* pointer) {
  return call([&] { pointer ? free_now(allocation_to_free(pointer)) : void(); });
}

EXPORT Error hipHostFree(void* pointer) { return hipFree(pointer); }

}  // namespace pk::standin::hip
