// Graphs, stream capture, and device-side malloc in a program.
#include <thread>

#include "cases.h"

__global__ void add(int* to, int value) { *to += value; }
__global__ void pass(int* to, const int* from) { *to = *from; }
__global__ void await_flag(int* flag) {
  while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) {
  }
}
__global__ void raise_flag(int* flag) { __atomic_store_n(flag, 1, __ATOMIC_RELEASE); }
__global__ void make(int** kept, size_t bytes, int* flag) {
  if ((*kept = (int*)malloc(bytes))) **kept = 7;
  while (flag && !__atomic_load_n(flag, __ATOMIC_ACQUIRE)) {
  }
}
__global__ void peek(int* to, int** kept) { *to = *kept ? **kept : -1; }
__global__ void release(int** kept) { free(*kept); }
__device__ int variable[2];

using Node = hipGraphNode_t;
constexpr auto kGlobal = hipStreamCaptureModeGlobal;

hipGraph_t new_graph() {
  hipGraph_t made;
  OK(hipGraphCreate(&made, 0));
  return made;
}

hipEvent_t new_event() {
  hipEvent_t made;
  OK(hipEventCreate(&made));
  return made;
}

int* zero() {
  int* made = device_ints();
  OK(hipMemset(made, 0, sizeof *made));
  OK(hipDeviceSynchronize());
  return made;
}

template <class... Given, class... Taken>
Node kernel_node(hipGraph_t graph, Node after, void (*kernel)(Taken...), Given... given) {
  void* arguments[] = {&given...};
  const hipKernelNodeParams parameters{dim3(1), nullptr, (void*)kernel, dim3(1), arguments, 0};
  Node made;
  OK(hipGraphAddKernelNode(&made, graph, &after, bool(after), &parameters));
  return made;
}

hipGraphExec_t instantiated(hipGraph_t graph) {
  hipGraphExec_t made;
  OK(hipGraphInstantiate(&made, graph, nullptr, nullptr, 0));
  return made;
}

hipGraph_t ended(hipStream_t stream) {
  hipGraph_t graph;
  OK(hipStreamEndCapture(stream, &graph));
  return graph;
}

void run(hipGraphExec_t executable) {
  OK(hipGraphLaunch(executable, nullptr));
  OK(hipStreamSynchronize(nullptr));
}

void order(hipStream_t first, hipStream_t second) {
  const hipEvent_t event = new_event();
  OK(hipEventRecord(event, first));
  OK(hipStreamWaitEvent(second, event, 0));
}

CASE(edge) {
  int *data = device_ints(), *out = device_ints();
  const hipGraph_t graph = new_graph();
  Node reader = kernel_node(graph, nullptr, pass, out, data);
  Node writer = kernel_node(graph, nullptr, set, data);
  if (!wrong) OK(hipGraphAddDependencies(graph, &writer, &reader, 1));
  run(instantiated(graph));
  CHECK(value_at(out) == 7);
}

CASE(sibling_of_a_host_node) {
  int* data = zero();
  const hipGraph_t graph = new_graph();
  Node first = kernel_node(graph, nullptr, set, data), call, last;
  const hipHostNodeParams host{[](void*) {}, nullptr};
  OK(hipGraphAddHostNode(&call, graph, &first, 1, &host));
  OK(hipGraphAddEmptyNode(&last, graph, &call, !wrong));
  for (int n = 0; n < 3; ++n) OK(hipGraphAddEmptyNode(&last, graph, &(first = last), 1));
  kernel_node(graph, last, add, data, 1);
  run(instantiated(graph));
  CHECK(value_at(data) == 8);
}

CASE(host_node_between_kernels) {
  int* data = pinned_ints();
  const hipGraph_t graph = new_graph();
  Node first = kernel_node(graph, nullptr, add, data, 1), call;
  const hipHostNodeParams host{[](void* cell) { *(int*)cell *= 10; }, data};
  OK(hipGraphAddHostNode(&call, graph, &first, !wrong, &host));
  kernel_node(graph, call, add, data, 2);
  const hipGraphExec_t executable = instantiated(graph);
  OK(hipGraphLaunch(executable, nullptr));
  run(executable);
  CHECK(*data == 132);
}

CASE(fork_and_join) {
  int *data = device_ints(), *out = device_ints(2), source = 1, result[2] = {};
  const hipStream_t stream = new_stream(), side = new_stream();
  OK(hipStreamBeginCapture(stream, kGlobal));
  if (wrong) order(stream, side);
  OK(hipMemcpyAsync(data, &source, 4, hipMemcpyHostToDevice, stream));
  if (!wrong) order(stream, side);
  pass<<<1, 1, 0, side>>>(out, data);
  pass<<<1, 1, 0, stream>>>(out + 1, data);
  order(side, stream);
  OK(hipMemcpyAsync(result, out, 8, hipMemcpyDeviceToHost, stream));
  const hipGraphExec_t executable = instantiated(ended(stream));
  CHECK(result[0] == 0);
  for (source = 2; source < 4; ++source) {
    run(executable);
    CHECK(result[0] == source && result[1] == source);
  }
}

CASE(launches_and_streams) {
  int* data = zero();
  const hipGraph_t graph = new_graph();
  kernel_node(graph, nullptr, add, data, 1);
  const hipGraphExec_t executable = instantiated(graph);
  OK(hipGraphDestroy(graph));
  const hipStream_t first = new_stream(), second = new_stream();
  add<<<1, 1, 0, first>>>(data, 10);
#if HIP_VERSION_MAJOR >= 6
  OK(hipGraphUpload(executable, first));
#endif
  OK(hipGraphLaunch(executable, first));
  OK(hipGraphLaunch(executable, second));
  OK(hipGraphExecDestroy(executable));
  add<<<1, 1, 0, wrong ? first : second>>>(data, 100);
  CHECK(value_at(data) == 112);
}

CASE(waits_for_a_sibling) {
  int *flag = zero(), *data = zero();
  const hipGraph_t graph = new_graph();
  const Node waiter = kernel_node(graph, nullptr, await_flag, flag);
  kernel_node(graph, waiter, set, data);
  kernel_node(graph, wrong ? waiter : nullptr, raise_flag, flag);
  run(instantiated(graph));
  CHECK(value_at(data) == 7);
}

CASE(children_and_events) {
  int *data = zero(), *out = zero();
  const hipGraph_t child = new_graph(), graph = new_graph(), other = new_graph();
  const hipEvent_t event = new_event();
  kernel_node(child, kernel_node(child, nullptr, set, data), add, data, 1);
  Node nested, record, wait;
  OK(hipGraphAddChildGraphNode(&nested, graph, nullptr, 0, child));
  kernel_node(child, nullptr, set, data);  // the node holds a copy, which this does not change
  OK(hipGraphAddEventRecordNode(&record, graph, &nested, !wrong, event));
  OK(hipGraphAddEventWaitNode(&wait, other, nullptr, 0, event));
  kernel_node(other, wait, pass, out, data);
  OK(hipGraphLaunch(instantiated(graph), new_stream()));
  OK(hipGraphLaunch(instantiated(other), new_stream()));
  CHECK(value_at(out) == 8);
}

CASE(copies_and_fills) {
  int *data = device_ints(8), rows[4] = {}, given = 5, taken = 0, calls = 0;
  const hipGraph_t graph = new_graph();
  Node fill, copy, to, from, call;
  hipMemsetParams set{data, 4, 2, 16, 9, size_t(wrong ? 4 : 2)}, got;
  if (wrong) set.dst = data + 1;
  OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &set));
  hipMemcpy3DParms box{}, same;
  box.srcPtr = {data, 16, 8, 2}, box.dstPtr = {rows, 8, 8, 2};
  box.extent = {8, 2, 1}, box.kind = hipMemcpyDeviceToHost;
  OK(hipGraphAddMemcpyNode(&copy, graph, &fill, 1, &box));
  OK(hipGraphAddMemcpyNodeToSymbol(&to, graph, nullptr, 0, variable, &given, 4, 4,
                                   hipMemcpyDefault));
  OK(hipGraphAddMemcpyNodeFromSymbol(&from, graph, &to, 1, &taken, variable, 4, 4,
                                     hipMemcpyDefault));
  FAILS(InvalidValue,
        hipGraphMemcpyNodeSetParamsToSymbol(to, variable, &given, 4, 5, hipMemcpyDefault));
  const hipHostNodeParams host{[](void* count) { ++*(int*)count; }, &calls};
  OK(hipGraphAddHostNode(&call, graph, &from, 1, &host));
  OK(hipGraphMemsetNodeGetParams(fill, &got));
  OK(hipGraphMemcpyNodeGetParams(copy, &same));
  CHECK(got.value == 9 && got.width == set.width && got.pitch == 16 && same.dstPtr.ptr == rows);
  run(instantiated(graph));
  CHECK(rows[0] == 9 && rows[3] == 9 && taken == 5 && calls == 1);
}

CASE(structure) {
  hipGraph_t graph = new_graph(), clone;
  Node a, b, c, found, from[3], to[3];
  OK(hipGraphAddEmptyNode(&a, graph, nullptr, 0));
  OK(hipGraphAddEmptyNode(&b, graph, &a, 1));
  c = kernel_node(graph, b, set, zero());
  size_t count = 3;
  OK(hipGraphGetEdges(graph, from, to, &count));
  CHECK(count == 2 && from[0] == a && to[1] == c && !to[2]);
  hipGraphNodeType type;
  OK(hipGraphNodeGetType(c, &type));
  CHECK(type == hipGraphNodeTypeKernel);
  FAILS(InvalidValue, hipGraphAddDependencies(graph, &a, &b, 1));
  OK(hipGraphClone(&clone, graph));
  FAILS(InvalidValue, hipGraphAddEmptyNode(&found, clone, &a, 1));
  OK(hipGraphNodeFindInClone(&found, b, clone));
  OK(hipGraphDestroyNode(found));
  FAILS(InvalidValue, hipGraphDestroyNode(found));
  OK(hipGraphGetRootNodes(clone, nullptr, &count));
  CHECK(count == 2);
  OK(hipGraphAddDependencies(graph, &c, &a, 1));
  hipGraphExec_t executable;
  FAILS(InvalidValue, hipGraphInstantiateWithFlags(&executable, graph, 0));
  OK(hipGraphRemoveDependencies(graph, &c, &a, 1));
  OK(hipGraphNodeGetDependencies(a, nullptr, &count));
  CHECK(count == 0);
  OK(hipGraphInstantiateWithFlags(&executable, graph, 0));
}

CASE(parameters) {
  int* data = zero();
  const hipStream_t stream = new_stream();
  const auto captured = [&](int value, int times) {
    OK(hipStreamBeginCapture(stream, kGlobal));
    while (times--) add<<<1, 1, 0, stream>>>(data, value);
    return ended(stream);
  };
  const hipGraph_t graph = captured(1, 1);
  const hipGraphExec_t executable = instantiated(graph);
  Node node, culprit;
  size_t count = 1;
  OK(hipGraphGetNodes(graph, &node, &count));
  hipKernelNodeParams parameters;
  OK(hipGraphKernelNodeGetParams(node, &parameters));
  CHECK(parameters.func == (void*)add && *(int*)parameters.kernelParams[1] == 1);
  *(int*)parameters.kernelParams[1] = 10;
  OK(hipGraphKernelNodeSetParams(node, &parameters));
  run(executable);
  OK(hipGraphKernelNodeGetParams(node, &parameters));
  OK(hipGraphExecKernelNodeSetParams(executable, node, &parameters));
  run(executable);
  hipGraphExecUpdateResult result;
  OK(hipGraphExecUpdate(executable, captured(100, 1), &culprit, &result));
  FAILS(GraphExecUpdateFailure, hipGraphExecUpdate(executable, captured(5, 2), &culprit, &result));
  CHECK(result == hipGraphExecUpdateErrorTopologyChanged);
  run(executable);
#if HIP_VERSION_MAJOR >= 6
  OK(hipGraphNodeSetEnabled(executable, node, 0));
  run(executable);
#endif
  CHECK(value_at(data) == 111);
}

CASE(illegal_in_a_capture) {
  int *data = zero(), *more, value;
  const hipStream_t stream = new_stream(hipStreamDefault), side = new_stream();
  const hipEvent_t event = new_event();
  hipGraph_t graph;
  hipStreamCaptureStatus status;
#define INVALIDATES(error, ...)                                        \
  OK(hipStreamBeginCapture(stream, kGlobal));                          \
  OK(hipEventRecord(event, stream));                                   \
  FAILS(error, __VA_ARGS__);                                           \
  FAILS(StreamCaptureInvalidated, hipMemsetAsync(data, 0, 4, stream)); \
  FAILS(StreamCaptureInvalidated, hipStreamEndCapture(stream, &graph))
  INVALIDATES(StreamCaptureUnsupported, hipStreamSynchronize(stream));
  INVALIDATES(StreamCaptureUnsupported, hipStreamQuery(side));
  INVALIDATES(StreamCaptureUnsupported, hipDeviceSynchronize());
  INVALIDATES(StreamCaptureUnsupported, hipMalloc(&more, 4));
  INVALIDATES(StreamCaptureUnsupported, hipFree(data));
  INVALIDATES(StreamCaptureImplicit, hipMemcpy(&value, data, 4, hipMemcpyDefault));
  INVALIDATES(CapturedEvent, hipEventSynchronize(event));
  INVALIDATES(CapturedEvent, hipEventQuery(event));

  FAILS(StreamCaptureUnsupported, hipStreamBeginCapture(nullptr, kGlobal));
  FAILS(IllegalState, hipStreamEndCapture(stream, &graph));
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
  FAILS(IllegalState, hipStreamBeginCapture(stream, kGlobal));
  FAILS(StreamCaptureImplicit, hipStreamIsCapturing(nullptr, &status));
  std::thread([&] {
    OK(hipMalloc(&more, 4));
    FAILS(StreamCaptureWrongThread, hipStreamEndCapture(stream, &graph));
  }).join();
  order(stream, side);
  OK(hipStreamIsCapturing(side, &status));
  CHECK(status == hipStreamCaptureStatusActive);
  set<<<1, 1, 0, side>>>(data);
  OK(hipGetLastError());
  FAILS(StreamCaptureUnmatched, hipStreamEndCapture(side, &graph));
  FAILS(StreamCaptureUnjoined, hipStreamEndCapture(stream, &graph));

  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  OK(hipMalloc(&more, 4));
  ended(stream);
  CHECK(value_at(data) == 0);
}

CASE(capture_dependencies) {
  int* data = zero();
  const hipStream_t stream = new_stream();
  OK(hipStreamBeginCapture(stream, kGlobal));
  set<<<1, 1, 0, stream>>>(data);
  hipStreamCaptureStatus status;
  hipGraph_t graph;
  const Node* last;
  size_t count;
  OK(hipStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, &last, &count));
  CHECK(count == 1);
  Node added = kernel_node(graph, *last, add, data, 1);
  if (!wrong)
    OK(hipStreamUpdateCaptureDependencies(stream, &added, 1, hipStreamSetCaptureDependencies));
  add<<<1, 1, 0, stream>>>(data, 2);
  CHECK(ended(stream) == graph);
#if HIP_VERSION_MAJOR >= 6
  OK(hipStreamBeginCaptureToGraph(stream, graph, &added, nullptr, 1, kGlobal));
  OK(hipLaunchHostFunc(stream, [](void* count) { *(size_t*)count = 5; }, &count));
  ended(stream);
#else
  count = 5;
#endif
  run(instantiated(graph));
  CHECK(value_at(data) == 10 && count == 5);
}

CASE(captured_allocation) {
  int *out = zero(), *scratch;
  const hipStream_t stream = new_stream();
  OK(hipStreamBeginCapture(stream, kGlobal));
  OK(hipMallocAsync((void**)&scratch, 4, stream));
  set<<<1, 1, 0, stream>>>(scratch);
  pass<<<1, 1, 0, stream>>>(out, scratch);
  OK(hipFreeAsync(scratch, stream));
  const hipGraphExec_t executable = instantiated(ended(stream));
  run(executable), run(executable);
  if (wrong) set<<<1, 1>>>(scratch);
  CHECK(value_at(out) == 7);
}

CASE(allocation_nodes) {
#if HIP_VERSION_MAJOR >= 6
  const hipGraph_t graph = new_graph(), unfreed = new_graph();
  hipGraphNodeParams any{hipGraphNodeTypeMemAlloc};
  hipMemAllocNodeParams& wanted = any.alloc;
  wanted.poolProps.allocType = hipMemAllocationTypePinned;
  wanted.poolProps.location.type = hipMemLocationTypeDevice, wanted.bytesize = 4;
  Node made, freed;
  OK(hipGraphAddMemAllocNode(&made, graph, nullptr, 0, &wanted));
  Node user = kernel_node(graph, made, set, (int*)wanted.dptr);
  OK(hipGraphAddMemFreeNode(&freed, graph, wrong ? &made : &user, 1, wanted.dptr));
  run(instantiated(graph));

  OK(hipGraphAddNode(&made, unfreed, nullptr, 0, &any));
  kernel_node(unfreed, made, set, (int*)wanted.dptr);
  const hipGraphExec_t executable = instantiated(unfreed);
  run(executable);
  FAILS(InvalidValue, hipGraphLaunch(executable, nullptr));
  size_t used;
  OK(hipDeviceGetGraphMemAttribute(0, hipGraphMemAttrUsedMemCurrent, &used));
  CHECK(used == 4 && value_at((int*)wanted.dptr) == 7);
  OK(hipFree(wanted.dptr));
  run(executable);
#endif
}

CASE(heap_between_streams) {
  int **kept = (int**)device_ints(2), *out = zero(), *flag = zero();
  const hipStream_t first = new_stream(), second = new_stream();
  // The launch waits, and so runs again. It must not allocate twice.
  make<<<1, 1, 0, first>>>(kept, 8 << 20, flag);
  raise_flag<<<1, 1, 0, second>>>(flag);
  OK(hipDeviceSynchronize());
  peek<<<1, 1, 0, first>>>(out, kept);
  release<<<1, 1, 0, wrong ? second : first>>>(kept);
  CHECK(value_at(out) == 7);
}

CASE(heap_limit) {
  int **kept = (int**)device_ints(2), *out = zero();
#if HIP_VERSION_MAJOR >= 6
  OK(hipDeviceSetLimit(hipLimitMallocHeapSize, 1 << 20));
#endif
  // The limit is only the size that the heap starts with.
  make<<<1, 1>>>(kept, 9 << 20, nullptr);
  peek<<<1, 1>>>(out, kept);
  CHECK(value_at(out) == 7);
}
