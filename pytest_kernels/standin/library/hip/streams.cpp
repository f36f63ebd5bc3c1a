// Streams and events, as in hip_stream.cpp, hip_stream_ops.cpp and hip_event.cpp of hipamd/src.
#include "capture.h"
#include "events.h"
#include "hip/calls.h"
#include "notifications.h"
#include "supervisor.h"
#include "transfers.h"

namespace pk::standin::hip {
namespace {

constexpr unsigned kNonBlocking = 1, kExternalEvent = 1;

using Callback = void (*)(void*, Error, void*);
using HostFunction = void (*)(void*);

template <class T> Error write_value(void* stream, void* pointer, T value) {
  return call([&] {
    fill(stream_of(stream), pointer, {sizeof value},
         {reinterpret_cast<const char*>(&value), sizeof value});
  });
}

template <class T> Error wait_value(void* stream, void* pointer, T value, unsigned test, T mask) {
  enum { kAtLeast, kEqual, kAnd, kNor };
  return call([&] {
    require(test <= kNor);
    wait_for_value(stream_of(stream), u64(pointer), sizeof value, [=](u64 bits) -> bool {
      const T seen = bits & mask;
      if (test == kNor) return T(~(seen | value)) & mask;
      return test == kAnd ? bool(seen & value) : test == kEqual ? seen == value : seen >= value;
    });
  });
}

// The work that the host is about to wait for.
Completions work_of(void* handle) {
  refuse_wait_for(stream_of(handle));
  return unfinished(stream_of(handle));
}

Completions work_before(void* event) {
  const Completions awaited = event_of(event).awaited();
  refuse_wait_for_event(awaited);
  return awaited;
}

// Whether a call on an event becomes a node of a graph, and so acts outside the capture.
bool is_external(unsigned flags, const Stream& stream) {
  require(!flags || stream.capture || !is_cuda(), Error::kIllegalState);
  return flags == kExternalEvent && stream.capture;
}

}  // namespace

EXPORT Error hipStreamCreateWithPriority(Stream** stream, unsigned flags, int priority) {
  return call([&] {
    require(stream && flags <= kNonBlocking);
    *stream = &create_stream(current_device(), flags != kNonBlocking);
    (*stream)->priority = std::clamp(priority, rules().highest_priority, rules().lowest_priority);
  });
}

EXPORT Error hipStreamCreateWithFlags(Stream** stream, unsigned flags) {
  return hipStreamCreateWithPriority(stream, flags, 0);
}

EXPORT Error hipStreamCreate(Stream** stream) { return hipStreamCreateWithFlags(stream, 0); }

EXPORT Error hipExtStreamCreateWithCUMask(Stream** stream, u32 words, const u32* mask) {
  return call([&] {
    require(stream, Error::kInvalidHandle), require(words && mask);
    *stream = &create_stream(current_device(), true);
    (*stream)->unit_mask = *mask;
  });
}

EXPORT Error hipExtStreamGetCUMask(void* stream, u32 words, u32* mask) {
  return call([&] {
    require(words && mask);
    const u32 all = first_lanes(settings().hardware.compute_units);
    const u32 chosen = stream_of(stream).unit_mask & all;
    *mask = chosen ? chosen : all;
  });
}

EXPORT Error hipDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  return call([&] {
    if (lowest) *lowest = rules().lowest_priority;
    if (highest) *highest = rules().highest_priority;
  });
}

EXPORT Error hipStreamDestroy(void* stream) {
  return call([&] {
    require(std::uintptr_t(stream) > kPerThreadStream, Error::kInvalidHandle);
    destroy_stream(stream_of(stream));
  });
}

EXPORT Error hipStreamGetFlags(void* stream, unsigned* flags) {
  return call([&] { require(stream || is_cuda()), give(flags, !stream_of(stream).is_blocking); });
}

EXPORT Error hipStreamGetPriority(void* stream, int* priority) {
  return call([&] { give(priority, stream_of(stream).priority); });
}

EXPORT Error hipStreamGetDevice(void* stream, int* device) {
  return call([&] { give(device, stream_of(stream).device); });
}

EXPORT int hipGetStreamDeviceId(void* stream) {
  Lock lock;
  if (std::uintptr_t(stream) <= kPerThreadStream) return current_device();
  return find_stream(stream) ? find_stream(stream)->device : -1;
}

EXPORT Error hipStreamSynchronize(void* stream) {
  return call([&] {
    synchronize(work_of(stream));
    notify_waited("StreamSynchronize");
  });
}

EXPORT Error hipStreamQuery(void* stream) {
  return call([&] { require(query(work_of(stream)), Error::kNotReady); });
}

EXPORT Error hipStreamWaitEvent(void* stream, void* event, unsigned flags) {
  return call([&] {
    const Completions awaited = event_of(event).awaited();
    require(flags <= (linked_version() >= 7));
    Stream& queue = stream_of(stream, Error::kInvalidHandle);
    if (is_external(flags, queue)) return capture_node(queue, WaitNode{event});
    enqueue(queue, nullptr, awaited);
  });
}

EXPORT Error hipStreamAddCallback(void* stream, Callback callback, void* data, unsigned flags) {
  return call([&] {
    require(callback && !flags);
    enqueue(stream_of(stream),
            std::make_unique<HostCall>([=] { callback(stream, Error::kSuccess, data); }));
  });
}

EXPORT Error hipLaunchHostFunc(void* stream, HostFunction function, void* data) {
  return call([&] {
    require(function);
    enqueue(stream_of(stream), std::make_unique<HostCall>(HostFunctionCall{function, data}));
  });
}

EXPORT Error hipStreamWriteValue32(void* stream, void* pointer, u32 value, unsigned) {
  return write_value(stream, pointer, value);
}

EXPORT Error hipStreamWriteValue64(void* stream, void* pointer, u64 value, unsigned) {
  return write_value(stream, pointer, value);
}

EXPORT Error hipStreamWaitValue32(void* stream, void* pointer, u32 value, unsigned test, u32 mask) {
  return wait_value(stream, pointer, value, test, mask);
}

EXPORT Error hipStreamWaitValue64(void* stream, void* pointer, u64 value, unsigned test, u64 mask) {
  return wait_value(stream, pointer, value, test, mask);
}

EXPORT Error hipEventCreateWithFlags(void** event, unsigned flags) {
  constexpr unsigned kBlocking = 1, kUntimed = 2, kInterprocess = 4, kReleases = 0xe0000000;
  return call([&] {
    require(event &&
            !(flags & ~(kBlocking | kUntimed | kInterprocess | (is_cuda() ? 0 : kReleases))));
    require(__builtin_popcount(flags & kReleases) <= 1 &&
            (flags & kUntimed || !(flags & kInterprocess)));
    *event = create_event(current_device(), !(flags & kUntimed));
  });
}

EXPORT Error hipEventCreate(void** event) { return hipEventCreateWithFlags(event, 0); }

EXPORT Error hipEventDestroy(void* event) {
  return call([&] {
    require(event, Error::kInvalidHandle);
    require(destroy_event(event), Error::kContextIsDestroyed);
  });
}

EXPORT Error hipEventRecord(void* event, void* stream) {
  return call([&] { record_event(event, stream_of(stream)); });
}

EXPORT Error hipEventRecordWithFlags(void* event, void* stream, unsigned flags) {
  return call([&] {
    require(flags <= kExternalEvent);
    Stream& queue = stream_of(stream);
    event_of(event);
    is_external(flags, queue) ? capture_node(queue, RecordNode{event}) : record_event(event, queue);
  });
}

EXPORT Error hipEventSynchronize(void* event) {
  return call([&] {
    synchronize(work_before(event));
    notify_waited("EventSynchronize");
  });
}

EXPORT Error hipEventQuery(void* event) {
  return call([&] { require(query(work_before(event)), Error::kNotReady); });
}

EXPORT Error hipEventElapsedTime(float* milliseconds, void* start, void* stop) {
  return call([&] {
    require(milliseconds);
    *milliseconds = milliseconds_between(event_of(start), event_of(stop));
  });
}

EXPORT Error hipStreamSynchronize_spt(void* stream) {
  return hipStreamSynchronize(per_thread(stream));
}
EXPORT Error hipStreamQuery_spt(void* stream) { return hipStreamQuery(per_thread(stream)); }
EXPORT Error hipStreamGetFlags_spt(void* stream, unsigned* flags) {
  return hipStreamGetFlags(per_thread(stream), flags);
}
EXPORT Error hipStreamGetPriority_spt(void* stream, int* priority) {
  return hipStreamGetPriority(per_thread(stream), priority);
}
EXPORT Error hipStreamWaitEvent_spt(void* stream, void* event, unsigned flags) {
  return hipStreamWaitEvent(per_thread(stream), event, flags);
}
EXPORT Error hipStreamAddCallback_spt(void* stream, Callback callback, void* data, unsigned flags) {
  return hipStreamAddCallback(per_thread(stream), callback, data, flags);
}
EXPORT Error hipLaunchHostFunc_spt(void* stream, HostFunction function, void* data) {
  return hipLaunchHostFunc(per_thread(stream), function, data);
}
EXPORT Error hipEventRecord_spt(void* event, void* stream) {
  return hipEventRecord(event, per_thread(stream));
}

}  // namespace pk::standin::hip
