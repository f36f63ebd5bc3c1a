// Stream capture, as in hipamd/src/hip_graph.cpp.
#include "capture.h"

#include "hip/calls.h"

namespace pk::standin::hip {

using std::size_t;

EXPORT Error hipStreamBeginCapture(void* stream, CaptureMode mode) {
  return call([&] { begin_capture(stream_of(stream), mode); });
}

EXPORT Error hipStreamBeginCaptureToGraph(void* stream, void* graph, void* const* dependencies,
                                          const void* edges, size_t count, CaptureMode mode) {
  return call([&] {
    require(!edges, Error::kNotSupported);
    require(count || !dependencies);
    begin_capture(stream_of(stream), mode, owned_graph(graph), nodes_of(dependencies, count));
  });
}

EXPORT Error hipStreamEndCapture(void* stream, Graph** graph) {
  return call([&] {
    give(graph, nullptr);
    *graph = hand_over(end_capture(stream_of(stream)));
  });
}

EXPORT Error hipStreamGetCaptureInfo_v2(void* stream, CaptureStatus* status, u64* id, Graph** graph,
                                        Node* const** dependencies, size_t* count) {
  return call([&] {
    require(status);
    const CaptureInfo info = capture_info(stream_of(stream));
    if ((*status = info.status) != CaptureStatus::kActive) return;
    if (id) *id = info.id;
    if (graph) *graph = info.graph;
    if (dependencies) *dependencies = info.dependencies->data();
    if (count) *count = info.dependencies->size();
  });
}

EXPORT Error hipStreamGetCaptureInfo(void* stream, CaptureStatus* status, u64* id) {
  return hipStreamGetCaptureInfo_v2(stream, status, id, nullptr, nullptr, nullptr);
}

EXPORT Error hipStreamIsCapturing(void* stream, CaptureStatus* status) {
  return hipStreamGetCaptureInfo(stream, status, nullptr);
}

EXPORT Error hipStreamUpdateCaptureDependencies(void* stream, void* const* nodes, size_t count,
                                                unsigned replaces) {
  return call([&] {
    require(replaces <= 1);
    update_capture_dependencies(stream_of(stream), nodes_of(nodes, count), replaces);
  });
}

EXPORT Error hipThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  return call([&] {
    require(mode && *mode <= CaptureMode::kRelaxed);
    std::swap(*mode, thread_capture_mode());
  });
}

EXPORT Error hipStreamBeginCapture_spt(void* stream, CaptureMode mode) {
  return hipStreamBeginCapture(per_thread(stream), mode);
}
EXPORT Error hipStreamEndCapture_spt(void* stream, Graph** graph) {
  return hipStreamEndCapture(per_thread(stream), graph);
}
EXPORT Error hipStreamIsCapturing_spt(void* stream, CaptureStatus* status) {
  return hipStreamIsCapturing(per_thread(stream), status);
}
EXPORT Error hipStreamGetCaptureInfo_spt(void* stream, CaptureStatus* status, u64* id) {
  return hipStreamGetCaptureInfo(per_thread(stream), status, id);
}
EXPORT Error hipStreamGetCaptureInfo_v2_spt(void* stream, CaptureStatus* status, u64* id,
                                            Graph** graph, Node* const** dependencies,
                                            size_t* count) {
  return hipStreamGetCaptureInfo_v2(per_thread(stream), status, id, graph, dependencies, count);
}

}  // namespace pk::standin::hip
