#include "capture.h"

#include <thread>

#include "rules.h"
#include "supervisor.h"

namespace pk::standin {

struct Capture {
  u64 id;
  CaptureMode mode;
  std::thread::id thread;
  std::shared_ptr<Graph> graph;  // null once the capture has ended
  std::vector<Stream*> streams;  // the first began it
  // This keeps each node that a point may name, since the program can destroy one.
  std::set<std::shared_ptr<Node>> kept = {};
  // The captured nodes that must lead to the first stream's end.
  Nodes to_join = {};
  bool is_invalidated = false;
};

namespace {

std::vector<std::shared_ptr<Capture>>& captures() {
  static auto& all = *new std::vector<std::shared_ptr<Capture>>;
  return all;
}

[[noreturn]] void invalidate(Capture& capture, Error error) {
  capture.is_invalidated = true;
  throw error;
}

template <class F> void refuse_if(Error error, F forbids) {
  bool is_refused = false;
  for (const auto& capture : captures())
    if (forbids(*capture)) is_refused = capture->is_invalidated = true;
  require(!is_refused, error);
}

// The null stream would wait for every blocking stream, and so for work that does not run.
void refuse_implicit_wait(const Stream& stream) {
  if (!rules().isolates_captures || !is_null(stream)) return;
  refuse_if(Error::kCaptureImplicit, [&](const Capture& capture) {
    return std::any_of(capture.streams.begin(), capture.streams.end(), [&](const Stream* each) {
      return each->is_blocking && each->device == stream.device;
    });
  });
}

// An event that was last recorded in a capture means nothing once that has ended.
void refuse_stale(const Completion& recorded) {
  require(!recorded.captured || recorded.captured->capture->graph || !rules().isolates_captures);
}

CapturePoint& point_of(Stream& stream) {
  require(stream.capture != nullptr, Error::kIllegalState);
  require(!stream.capture->capture->is_invalidated, Error::kCaptureInvalidated);
  return *stream.capture;
}

void add_dependencies(CapturePoint& point, const Nodes& nodes) {
  for (Node* const node : nodes)
    if (!holds(point.dependencies, node)) point.dependencies.push_back(node);
}

void drop_destroyed(Nodes& nodes) {
  nodes.erase(std::remove_if(nodes.begin(), nodes.end(), [](Node* node) { return !node->graph; }),
              nodes.end());
}

void keep(Capture& capture, const Graph& graph, const Nodes& nodes) {
  for (const Node* node : nodes) require(node->graph == &graph);
  if (nodes.empty()) return;
  for (const auto& node : graph.nodes)
    if (holds(nodes, node.get())) capture.kept.insert(node);
}

void finish(std::shared_ptr<Capture> capture) {
  for (Stream* const stream : capture->streams) stream->capture = nullptr;
  capture->graph = nullptr;
  capture->kept.clear();
  erase(captures(), capture);
}

// A stream that waits for a captured event is captured from then on.
void join(Stream& stream, const CapturePoint& event) {
  Capture& capture = *event.capture;
  if (is_null(stream)) invalidate(capture, Error::kCaptureImplicit);
  if (stream.capture && stream.capture->capture != event.capture) {
    capture.is_invalidated = true;
    invalidate(*stream.capture->capture, Error::kCaptureMerge);
  }
  if (!stream.capture) {
    stream.capture = std::make_shared<CapturePoint>(CapturePoint{event.capture, {}});
    capture.streams.push_back(&stream);
  }
  add_dependencies(point_of(stream), event.dependencies);
}

Operation operation_of(const Work& work, Capture& capture) {
  if (const auto* launch = dynamic_cast<const KernelLaunch*>(&work))
    return KernelNode{launch->module, launch->kernel, launch->shape, launch->arguments};
  if (const auto* copy = dynamic_cast<const Copy*>(&work)) {
    CopyNode node{copy->to, copy->from, copy->extent, 0};
    node.kind = node.direction();
    return node;
  }
  if (const auto* fill = dynamic_cast<const Fill*>(&work))
    return FillNode{fill->to, fill->extent, fill->pattern};
  const auto* const call = dynamic_cast<const HostCall*>(&work);
  if (!call) not_emulated("a wait for a value in a stream that is being captured");
  // A callback, unlike a host function, cannot be a node.
  const auto* const function = call->function.target<HostFunctionCall>();
  if (!function) invalidate(capture, Error::kCaptureUnsupported);
  return *function;
}

}  // namespace

void begin_capture(Stream& stream, CaptureMode mode, std::shared_ptr<Graph> graph,
                   const Nodes& dependencies) {
  static u64 last_id = 0;
  require(!is_null(stream), Error::kCaptureUnsupported);
  require(mode <= CaptureMode::kRelaxed);
  require(!stream.capture, Error::kIllegalState);
  if (!graph) graph = std::make_shared<Graph>();
  const auto capture = std::make_shared<Capture>(
      Capture{++last_id, mode, std::this_thread::get_id(), graph, {&stream}});
  keep(*capture, *graph, dependencies);
  captures().push_back(capture);
  stream.capture = std::make_shared<CapturePoint>(CapturePoint{capture, {}});
  add_dependencies(*stream.capture, dependencies);
}

std::shared_ptr<Graph> end_capture(Stream& stream) {
  require(stream.capture != nullptr, Error::kIllegalState);
  const auto [capture, ends] = *stream.capture;
  if (capture->streams[0] != &stream && rules().isolates_captures) invalidate_capture(&stream);
  require(capture->streams[0] == &stream, Error::kCaptureUnmatched);
  require(capture->mode == CaptureMode::kRelaxed || capture->thread == std::this_thread::get_id(),
          Error::kCaptureWrongThread);
  bool is_joined = true;
  for (const Node* node : capture->to_join)
    is_joined &= !node->graph || !node->dependents.empty() || holds(ends, node);
  const auto graph = capture->graph;
  finish(capture);
  require(!capture->is_invalidated, Error::kCaptureInvalidated);
  require(is_joined, Error::kCaptureUnjoined);
  return graph;
}

void leave_capture(Stream& stream) {
  if (!stream.capture) return;
  const auto capture = std::exchange(stream.capture, nullptr)->capture;
  capture->streams[0] == &stream ? finish(capture) : erase(capture->streams, &stream);
}

CaptureInfo capture_info(Stream& stream) {
  if (is_null(stream))
    for (const auto& capture : captures())
      for (const Stream* each : capture->streams)
        require(!each->is_blocking, Error::kCaptureImplicit);
  if (!stream.capture) return {};
  auto& [capture, dependencies] = *stream.capture;
  if (capture->is_invalidated) return {CaptureStatus::kInvalidated};
  drop_destroyed(dependencies);
  return {CaptureStatus::kActive, capture->id, capture->graph.get(), &dependencies};
}

void update_capture_dependencies(Stream& stream, const Nodes& nodes, bool replaces) {
  CapturePoint& point = point_of(stream);
  keep(*point.capture, *point.capture->graph, nodes);
  if (replaces)
    for (const Node* dropped : std::exchange(point.dependencies, {}))
      erase(point.capture->to_join, dropped);
  add_dependencies(point, nodes);
}

CaptureMode& thread_capture_mode() {
  thread_local CaptureMode mode = CaptureMode::kGlobal;
  return mode;
}

std::shared_ptr<Completion> capture_work(Stream& stream, const Work* work,
                                         const Completions& awaited) {
  for (const auto& each : awaited) refuse_stale(*each);
  if (captures().empty()) return nullptr;
  refuse_implicit_wait(stream);
  for (const auto& each : awaited) {
    if (!each->captured || !each->captured->capture->graph) {
      if (stream.capture && rules().isolates_captures)
        invalidate(*stream.capture->capture, Error::kCaptureIsolation);
      // As in HIP, the stream waits for an event from outside the capture, and the graph does not.
      if (!work) return nullptr;
    } else {
      join(stream, *each->captured);
    }
  }
  if (!stream.capture) return nullptr;
  const CapturePoint& point = point_of(stream);
  auto completion =
      std::make_shared<Completion>(Completion{true, {}, std::chrono::steady_clock::now()});
  if (work)
    capture_node(stream, operation_of(*work, *point.capture));
  else
    completion->captured = std::make_shared<CapturePoint>(point);
  return completion;
}

void capture_node(Stream& stream, Operation operation) {
  auto& [capture, dependencies] = point_of(stream);
  drop_destroyed(dependencies);
  const auto node = capture->graph->add(std::move(operation), dependencies);
  if (stream.device != capture->streams[0]->device) node->device = stream.device;
  capture->kept.insert(node);
  capture->to_join.push_back(node.get());
  dependencies = {node.get()};
}

void refuse_unsafe_call() {
  refuse_if(Error::kCaptureUnsupported, [mode = thread_capture_mode()](const Capture& capture) {
    if (mode == CaptureMode::kRelaxed || capture.mode == CaptureMode::kRelaxed) return false;
    return capture.thread == std::this_thread::get_id() ||
           (mode == CaptureMode::kGlobal && capture.mode == CaptureMode::kGlobal);
  });
}

void refuse_during_any_capture(Error error) {
  refuse_if(error, [](const Capture&) { return true; });
}

void refuse_wait_for(Stream& stream) {
  if (stream.capture) invalidate(*stream.capture->capture, Error::kCaptureUnsupported);
  refuse_implicit_wait(stream);
  if (!is_null(stream) || rules().isolates_captures) refuse_unsafe_call();
}

void refuse_wait_for(const Completion& completion) {
  if (completion.captured && completion.captured->capture->graph)
    invalidate(*completion.captured->capture, Error::kCapturedEvent);
  refuse_stale(completion);
}

void refuse_wait_for_event(const Completions& recorded) {
  if (!rules().isolates_captures) return;
  for (const auto& each : recorded) refuse_wait_for(*each);
  refuse_unsafe_call();
}

void invalidate_capture(Stream* stream) {
  if (stream && stream->capture) stream->capture->capture->is_invalidated = true;
}

}  // namespace pk::standin
