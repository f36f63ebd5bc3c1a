// Stream capture: the work that is queued in a stream becomes nodes of a graph, and does not run.
#pragma once

#include "graphs.h"

namespace pk::standin {

// HIP and CUDA give these the same numbers.
enum class CaptureMode : unsigned { kGlobal, kThreadLocal, kRelaxed };
enum class CaptureStatus { kNone, kActive, kInvalidated };

struct Capture;

// The nodes that a stream's next node depends on. An event that is recorded there holds a copy.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  Nodes dependencies;
};

struct CaptureInfo {
  CaptureStatus status = CaptureStatus::kNone;
  u64 id = 0;
  Graph* graph = nullptr;
  const Nodes* dependencies = nullptr;
};

// `graph` is null for a new one.
void begin_capture(Stream& stream, CaptureMode mode, std::shared_ptr<Graph> graph = nullptr,
                   const Nodes& dependencies = {});
std::shared_ptr<Graph> end_capture(Stream& stream);
// For a stream that is destroyed. If it began a capture, that ends.
void leave_capture(Stream& stream);
CaptureInfo capture_info(Stream& stream);
void update_capture_dependencies(Stream& stream, const Nodes& nodes, bool replaces);
CaptureMode& thread_capture_mode();

// Does what `enqueue` does during a capture. It returns null if the work is to be queued instead.
std::shared_ptr<Completion> capture_work(Stream& stream, const Work* work,
                                         const Completions& awaited);
void capture_node(Stream& stream, Operation operation);

// Each of these refuses a call, and invalidates the captures that forbid it.
// For one that the capture's mode forbids, such as an allocation.
void refuse_unsafe_call();
// For one that waits for every stream.
void refuse_during_any_capture(Error error);
void refuse_wait_for(Stream& stream);
void refuse_wait_for(const Completion& completion);
void refuse_wait_for_event(const Completions& recorded);
// For work that has failed. The stream may be null, and need not be capturing.
void invalidate_capture(Stream* stream);

}  // namespace pk::standin
