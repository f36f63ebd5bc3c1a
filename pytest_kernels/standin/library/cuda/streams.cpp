// The calls on streams and events that HIP lacks, or has in one form only.
#include "cuda/api.h"

namespace pk::standin::cuda {

// clang-format off
// No stream's address is used again.
STREAM_FORMS(cudaStreamGetId, (void* stream, u64* id), call([&] { give(id, &stream_of(stream)); }))
STREAM_FORMS(cudaStreamGetDevice, (void* stream, int* device),
             hip::hipStreamGetDevice(stream, device))
STREAM_FORMS(cudaEventRecordWithFlags, (void* event, void* stream, unsigned flags),
             hip::hipEventRecordWithFlags(event, stream, flags))
// clang-format on

}  // namespace pk::standin::cuda
