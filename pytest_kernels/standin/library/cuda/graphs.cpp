// The calls on graphs and captures whose arguments differ from HIP's. CUDA 13 gave the `_v2` and
// `_v3` forms, which have data on edges, the plain names.
#include "cuda/api.h"
#include "executable_graphs.h"
#include "supervisor.h"

namespace pk::standin::cuda {
namespace {

using Edge = u64;  // `cudaGraphEdgeData`, which is 0 for an ordinary edge

template <class F> Error with_edges(const Edge* edges, size_t count, F rest) {
  return after(
      [&] {
        if (edges && std::any_of(edges, edges + count, [](Edge edge) { return edge; }))
          not_emulated("an edge of a graph that lets its nodes overlap");
      },
      rest);
}

Error give_edges(Error error, Edge* edges, const size_t* count) {
  if (error == Error::kSuccess && edges) std::fill_n(edges, *count, 0);
  return error;
}

// The two structures have the same fields in different orders.
template <class To, class From> To kernel_parameters(const From& from) {
  To to;
  std::copy_n(from.gridDim, 3, to.gridDim), std::copy_n(from.blockDim, 3, to.blockDim);
  to.func = from.func, to.sharedMemBytes = from.sharedMemBytes;
  to.kernelParams = from.kernelParams, to.extra = from.extra;
  return to;
}

hip::hipKernelNodeParams converted(const cudaKernelNodeParams& p) {
  return kernel_parameters<hip::hipKernelNodeParams>(p);
}

cudaKernelNodeParams converted(const hip::hipKernelNodeParams& p) {
  return kernel_parameters<cudaKernelNodeParams>(p);
}

hip::hipMemsetParams converted(const cudaMemsetParams& p) {
  return {p.dst, p.elementSize, p.height, p.pitch, p.value, p.width};
}

cudaMemsetParams converted(const hip::hipMemsetParams& p) {
  return {p.dst, p.pitch, p.value, p.elementSize, p.width, p.height};
}

template <class Parameters, class F> Error as_in_hip(const Parameters* p, F rest) {
  if (!p) return rest(nullptr);
  const auto same = converted(*p);
  return rest(&same);
}

// Both vendors lay out this structure alike, but not all that lies in its union.
template <class F> Error as_in_hip(hip::v6::hipGraphNodeParams* p, F rest) {
  using namespace hip::v6;
  if (!p || p->type == hipGraphNodeTypeMemAlloc) return rest(p);
  hipGraphNodeParams same = *p;
  const auto* const given = reinterpret_cast<const u8*>(p->reserved1);
  const auto put = [&](auto value) { std::memcpy(same.reserved1, &value, sizeof value); };
  return after(
      [&] {
        if (p->type == hipGraphNodeTypeKernel) put(converted(read_as<cudaKernelNodeParams>(given)));
        if (p->type == hipGraphNodeTypeMemset) put(converted(read_as<cudaMemsetParams>(given)));
        if (p->type == hipGraphNodeTypeGraph && read_as<int>(given + sizeof(void*)))
          not_emulated("a child graph that is moved into its parent");
        if (p->type > hipGraphNodeTypeEventRecord && p->type != hipGraphNodeTypeMemFree)
          not_emulated("a graph's node of type " + std::to_string(p->type));
      },
      [&] { return rest(&same); });
}

template <class Theirs, class Ours>
Error get(Error (*in_hip)(void*, Theirs*), void* node, Ours* p) {
  Theirs same;
  const Error error = in_hip(node, p ? &same : nullptr);
  if (error == Error::kSuccess) *p = converted(same);
  return error;
}

void* instantiate_with(void* graph, u64 flags) {
  if (flags & cudaGraphInstantiateFlagDeviceLaunch) not_emulated("a graph that a kernel launches");
  require(flags < 2 * hip::v6::hipGraphInstantiateFlagUseNodePriority);
  return instantiate(graph_of(graph), flags);
}

void check_attribute(int attribute) {
  if (attribute > cudaLaunchAttributeCooperative && attribute != cudaLaunchAttributePriority)
    not_emulated("the attribute " + std::to_string(attribute) + " of a graph's node");
}

Error capture_info(void* stream, CaptureStatus* status, u64* id, Graph** graph,
                   Node* const** dependencies, const Edge** edges, size_t* count) {
  size_t found = 0;
  const Error error =
      hip::hipStreamGetCaptureInfo_v2(stream, status, id, graph, dependencies, &found);
  if (count) *count = found;
  if (edges) {
    auto& ordinary = of_this_thread<std::vector<Edge>>();
    ordinary.resize(std::max(ordinary.size(), found));
    *edges = ordinary.data();
  }
  return error;
}

Error update_dependencies(void* stream, void** nodes, const Edge* edges, size_t count,
                          unsigned flags) {
  return with_edges(edges, count, [&] {
    return hip::hipStreamUpdateCaptureDependencies(stream, nodes, count, flags);
  });
}

}  // namespace

#define NODE(added, changed, Parameters)                                                   \
  EXPORT Error cudaGraph##changed(void* node, Parameters* p) {                             \
    return as_in_hip(p, [&](auto same) { return hip::hipGraph##changed(node, same); });    \
  }                                                                                        \
  EXPORT Error cudaGraphExec##changed(void* executable, void* node, Parameters* p) {       \
    return as_in_hip(                                                                      \
        p, [&](auto same) { return hip::hipGraphExec##changed(executable, node, same); }); \
  }                                                                                        \
  static Error add_##added(Node** node, void* graph, void** dependencies, size_t count,    \
                           Parameters* p) {                                                \
    return as_in_hip(p, [&](auto same) {                                                   \
      return hip::hipGraphAdd##added(node, graph, dependencies, count, same);              \
    });                                                                                    \
  }
NODE(KernelNode, KernelNodeSetParams, const cudaKernelNodeParams)
NODE(MemsetNode, MemsetNodeSetParams, const cudaMemsetParams)
NODE(Node, NodeSetParams, hip::v6::hipGraphNodeParams)

EXPORT Error cudaGraphAddKernelNode(Node** node, void* graph, void** dependencies, size_t count,
                                    const cudaKernelNodeParams* p) {
  return add_KernelNode(node, graph, dependencies, count, p);
}

EXPORT Error cudaGraphAddMemsetNode(Node** node, void* graph, void** dependencies, size_t count,
                                    const cudaMemsetParams* p) {
  return add_MemsetNode(node, graph, dependencies, count, p);
}

EXPORT Error cudaGraphAddNode_v2(Node** node, void* graph, void** dependencies, const Edge* edges,
                                 size_t count, hip::v6::hipGraphNodeParams* p) {
  return with_edges(edges, count, [&] { return add_Node(node, graph, dependencies, count, p); });
}

EXPORT Error cudaGraphAddNode(Node** node, void* graph, void** dependencies, Word a, Word b,
                              Word c) {
  return version() < 13 ? add_Node(node, graph, dependencies, a.bits, b)
                        : cudaGraphAddNode_v2(node, graph, dependencies, a, b.bits, c);
}

EXPORT Error cudaGraphKernelNodeGetParams(void* node, cudaKernelNodeParams* p) {
  return get(hip::hipGraphKernelNodeGetParams, node, p);
}

EXPORT Error cudaGraphMemsetNodeGetParams(void* node, cudaMemsetParams* p) {
  return get(hip::hipGraphMemsetNodeGetParams, node, p);
}

EXPORT Error cudaGraphKernelNodeSetAttribute(void* node, int attribute, const char* value) {
  return after([&] { check_attribute(attribute); },
               [&] { return hip::hipGraphKernelNodeSetAttribute(node, attribute, value); });
}

EXPORT Error cudaGraphKernelNodeGetAttribute(void* node, int attribute, char* value) {
  return after([&] { check_attribute(attribute); },
               [&] { return hip::hipGraphKernelNodeGetAttribute(node, attribute, value); });
}

EXPORT Error cudaGraphKernelNodeCopyAttributes(void* to, void* from) {
  return hip::hipGraphKernelNodeCopyAttributes(from, to);
}

#define CHANGE_EDGES(name)                                                                   \
  EXPORT Error cuda##name##_v2(void* graph, void** from, void** to, const Edge* edges,       \
                               size_t count) {                                               \
    return with_edges(edges, count, [&] { return hip::hip##name(graph, from, to, count); }); \
  }                                                                                          \
  EXPORT Error cuda##name(void* graph, void** from, void** to, Word a, Word b) {             \
    return version() < 13 ? hip::hip##name(graph, from, to, a.bits)                          \
                          : cuda##name##_v2(graph, from, to, a, b.bits);                     \
  }
CHANGE_EDGES(GraphAddDependencies)
CHANGE_EDGES(GraphRemoveDependencies)

#define GET_NEIGHBOURS(name)                                                                     \
  EXPORT Error cuda##name##_v2(void* node, Node** nodes, Edge* edges, size_t* count) {           \
    return give_edges(hip::hip##name(node, nodes, count), edges, count);                         \
  }                                                                                              \
  EXPORT Error cuda##name(void* node, Node** nodes, Word a, Word b) {                            \
    return version() < 13 ? hip::hip##name(node, nodes, a) : cuda##name##_v2(node, nodes, a, b); \
  }
GET_NEIGHBOURS(GraphNodeGetDependencies)
GET_NEIGHBOURS(GraphNodeGetDependentNodes)

EXPORT Error cudaGraphGetEdges_v2(void* graph, Node** from, Node** to, Edge* edges, size_t* count) {
  return give_edges(hip::hipGraphGetEdges(graph, from, to, count), edges, count);
}

EXPORT Error cudaGraphGetEdges(void* graph, Node** from, Node** to, Word a, Word b) {
  return version() < 13 ? hip::hipGraphGetEdges(graph, from, to, a)
                        : cudaGraphGetEdges_v2(graph, from, to, a, b);
}

EXPORT Error cudaGraphInstantiateWithFlags(void** executable, void* graph, u64 flags) {
  return call([&] {
    require(executable && !(flags & hip::v6::hipGraphInstantiateFlagUpload));
    *executable = instantiate_with(graph, flags);
  });
}

// In CUDA 11, the third argument is where to name a faulty node.
EXPORT Error cudaGraphInstantiate(void** executable, void* graph, u64 flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, version() < 12 ? 0 : flags);
}

EXPORT Error cudaGraphInstantiateWithParams(void** executable, void* graph,
                                            cudaGraphInstantiateParams* p) {
  return call([&] {
    require(executable && p);
    p->result_out = 1, p->errNode_out = nullptr;
    *executable = instantiate_with(graph, p->flags);
    p->result_out = 0;
  });
}

EXPORT Error cudaGraphExecUpdate(void* executable, void* graph, Word a, Word b) {
  if (version() < 12) return hip::hipGraphExecUpdate(executable, graph, a, b);
  cudaGraphExecUpdateResultInfo* const info = a;
  return after([&] { require(info), *info = {}; },
               [&] {
                 return hip::hipGraphExecUpdate(executable, graph,
                                                reinterpret_cast<Node**>(&info->errorNode),
                                                reinterpret_cast<UpdateResult*>(&info->result));
               });
}

// clang-format off
STREAM_FORMS(cudaGraphUpload, (void* executable, void* stream),
             hip::hipGraphUpload(executable, stream))
STREAM_FORMS(cudaStreamBeginCaptureToGraph,
             (void* stream, void* graph, void** nodes, Edge* edges, size_t count, CaptureMode mode),
             with_edges(edges, count, [&] {
               return hip::hipStreamBeginCaptureToGraph(stream, graph, count ? nodes : nullptr,
                                                        nullptr, count, mode);
             }))
STREAM_FORMS(cudaStreamGetCaptureInfo_v3,
             (void* stream, CaptureStatus* status, u64* id, Word a, Word b, Word c, Word d),
             capture_info(stream, status, id, a, b, c, d))
STREAM_FORMS(cudaStreamGetCaptureInfo,
             (void* stream, CaptureStatus* status, u64* id, Word a, Word b, Word c, Word d),
             version() < 13 ? capture_info(stream, status, id, nullptr, nullptr, nullptr, nullptr)
                            : capture_info(stream, status, id, a, b, c, d))
STREAM_FORMS(cudaStreamUpdateCaptureDependencies_v2,
             (void* stream, void** nodes, Edge* edges, size_t count, unsigned flags),
             update_dependencies(stream, nodes, edges, count, flags))
STREAM_FORMS(cudaStreamUpdateCaptureDependencies,
             (void* stream, void** nodes, Word a, Word b, Word c),
             version() < 13 ? update_dependencies(stream, nodes, nullptr, a.bits, b.bits)
                            : update_dependencies(stream, nodes, a, b.bits, c.bits))
// clang-format on

}  // namespace pk::standin::cuda
