// The kinds of nodes and their parameters, as in hipamd/src/hip_graph.cpp.
#include "cuda/kernels.h"
#include "devices.h"
#include "events.h"
#include "executable_graphs.h"
#include "hip/calls.h"
#include "hip/copies.h"
#include "hip/kernels.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

using std::size_t;

constexpr int kPinned = 1;

template <class T> std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T> T from_bytes(const std::string& bytes) {
  return read_as<T>(reinterpret_cast<const u8*>(bytes.data()));
}

void* pointer(u64 address) { return reinterpret_cast<void*>(address); }

void require_runnable(const KernelNode& node) {
  std::string reason;
  const Error error = is_cuda() ? cuda::launch_error(*node.kernel, node.shape, reason)
                                : error_of(violation(*node.kernel, node.shape));
  require(error == Error::kSuccess, error);
}

KernelNode kernel_node(const hipKernelNodeParams* p) {
  require(p && p->func);
  const auto sizes = [](const unsigned (&all)[3]) { return Dim3{all[0], all[1], all[2]}; };
  Kernel& kernel = kernel_of(p->func);
  const KernelNode node{registered_kernels()[p->func].module,
                        &kernel,
                        {sizes(p->gridDim), sizes(p->blockDim), p->sharedMemBytes},
                        block_of(kernel, {p->kernelParams, p->extra}),
                        p->func};
  require_runnable(node);
  return node;
}

const void* function_of(const KernelNode& node) {
  if (node.function) return node.function;
  for (const auto& [function, symbol] : registered_kernels())
    if (symbol.module == node.module && node.module->has_loaded(symbol.name, *node.kernel))
      return function;
  return nullptr;
}

// The ranges are checked when the node runs, as a graph's own memory may not exist before that.
CopyNode copy_node(const CopyRequest& request) {
  check_kind(request);
  return {request.to, request.from, request.extent, request.kind};
}

template <class Parameters> CopyNode copy_3d_node(const Parameters* parameters) {
  CopyNode node = copy_node(request_of(parameters));
  node.given = bytes_of(*parameters);
  return node;
}

CopyNode copy_1d_node(void* to, const void* from, size_t size, unsigned kind) {
  require(size);
  return copy_node({to, from, {size}, kind});
}

void* address_in(const void* symbol, size_t size, size_t offset) {
  const Allocation& variable = variable_of(symbol);
  require(offset <= variable.size && size <= variable.size - offset);
  return pointer(variable.address + offset);
}

FillNode fill_node(const hipMemsetParams* p) {
  require(p && p->width && p->height);
  require(p->elementSize == 1 || p->elementSize == 2 || p->elementSize == 4);
  require(allocation_at(u64(p->dst)) && (p->height == 1 || p->pitch >= p->width * p->elementSize));
  return {{p->dst, p->pitch},
          {p->width * p->elementSize, p->height},
          bytes_of(p->value).substr(0, p->elementSize)};
}

FillNode driver_fill_node(const v6::HIP_MEMSET_NODE_PARAMS* p) {
  require(p);
  // HIP 7 takes the runtime's structure here.
  if (linked_version() >= 7) return fill_node(reinterpret_cast<const hipMemsetParams*>(p));
  const hipMemsetParams same{p->dst, p->elementSize, p->height, p->pitch, p->value, p->width};
  return fill_node(&same);
}

HostFunctionCall host_node(const hipHostNodeParams* p) {
  require(p && p->fn);
  return {p->fn, p->userData};
}

ChildNode child_node(void* graph) {
  require(!graph_of(graph).owns_memory(), Error::kNotSupported);
  return ChildNode(graph_of(graph));
}

template <class T> T event_node(void* event) {
  require(event);
  event_of(event);
  return {event};
}

AllocationNode allocation_node(v6::hipMemAllocNodeParams* p) {
  require(p);
  p->dptr = nullptr;
  const hipMemLocation& location = p->poolProps.location;
  require(p->bytesize && p->poolProps.allocType == kPinned && location.type == kDeviceLocation);
  require(p->accessDescs || !p->accessDescCount);
  std::map<int, unsigned> access;
  for (size_t n = 0; n < p->accessDescCount; ++n)
    access[p->accessDescs[n].location.id] = p->accessDescs[n].flags;
  const auto memory = std::make_shared<GraphMemory>(valid_device(location.id, Error::kInvalidValue),
                                                    p->bytesize, access);
  p->dptr = pointer(memory->allocation.address);
  return {memory, bytes_of(*p)};
}

FreeNode free_node(void* address) {
  GraphMemory& memory = graph_memory_at(address);
  require(!std::exchange(memory.has_free_node, true));
  return {&memory.allocation};
}

template <class T> T* overlay(v6::hipGraphNodeParams* p) {
  return reinterpret_cast<T*>(p->reserved1);
}

Operation any_node(v6::hipGraphNodeParams* p, bool is_new) {
  require(p);
  void* const handle = *overlay<void*>(p);
  switch (p->type) {
    case v6::hipGraphNodeTypeKernel: return kernel_node(overlay<hipKernelNodeParams>(p));
    case v6::hipGraphNodeTypeMemcpy:
      return copy_3d_node(&overlay<v6::hipMemcpyNodeParams>(p)->copyParams);
    case v6::hipGraphNodeTypeMemset: return fill_node(overlay<hipMemsetParams>(p));
    case v6::hipGraphNodeTypeHost: return host_node(overlay<hipHostNodeParams>(p));
    case v6::hipGraphNodeTypeGraph: return child_node(handle);
    case v6::hipGraphNodeTypeEmpty: return EmptyNode{};
    case v6::hipGraphNodeTypeWaitEvent: return event_node<WaitNode>(handle);
    case v6::hipGraphNodeTypeEventRecord: return event_node<RecordNode>(handle);
  }
  require(p->type > 0 && p->type <= v6::hipGraphNodeTypeMemFree);
  require(is_new && p->type >= v6::hipGraphNodeTypeMemAlloc, Error::kNotSupported);
  if (p->type == v6::hipGraphNodeTypeMemFree) return free_node(handle);
  return allocation_node(overlay<v6::hipMemAllocNodeParams>(p));
}

// `make` gives the node's operation, and is called only once the rest has been checked.
template <class F>
Error add(Node** node, void* graph, void* const* dependencies, size_t count, F make) {
  return call([&] {
    require(node);
    Graph& owner = graph_of(graph);
    const Nodes after = nodes_of(dependencies, count);
    *node = owner.add(make(), after).get();
  });
}

// A kernel's node stays cooperative, since that is an attribute and not a parameter.
Operation replacing(const Node& node, Operation operation) {
  require(operation.index() == node.operation.index());
  if (auto* kernel = std::get_if<KernelNode>(&operation)) {
    kernel->shape.cooperative = std::get<KernelNode>(node.operation).shape.cooperative;
    require_runnable(*kernel);
  }
  return operation;
}

template <class F> Error set(void* handle, F make) {
  return call([&] {
    Node& node = node_of(handle);
    node.operation = replacing(node, make());
  });
}

template <class F> Error set_in(void* executable, void* handle, F make) {
  return call([&] {
    const Node& node = node_of(handle);
    executable_of(executable)->update(node, replacing(node, make()));
  });
}

// `describe` takes the node's operation, which must be a T.
template <class T, class Result, class F> Error get(void* node, Result* result, F describe) {
  return call([&] { require(result), *result = describe(node_of(node).as<T>()); });
}

// The bytes of an attribute's value.
size_t attribute_size(int attribute) {
  constexpr size_t kWindowBytes = 32;
  if (attribute == v6::hipLaunchAttributeAccessPolicyWindow) return kWindowBytes;
  require(attribute == v6::hipLaunchAttributeCooperative ||
          attribute == v6::hipLaunchAttributePriority);
  return sizeof(int);
}

}  // namespace

// These define the calls that add a node, and those that change it in a graph and in an executable.
#define LIST(...) __VA_ARGS__
#define ADD(name, parameters, ...)                                               \
  EXPORT Error name(Node** node, void* graph, void** dependencies, size_t count, \
                    LIST parameters) {                                           \
    return add(node, graph, dependencies, count, [&] { return __VA_ARGS__; });   \
  }
#define SET(name, parameters, ...)                 \
  EXPORT Error name(void* node, LIST parameters) { \
    return set(node, [&] { return __VA_ARGS__; }); \
  }
#define SET_IN(name, parameters, ...)                                \
  EXPORT Error name(void* executable, void* node, LIST parameters) { \
    return set_in(executable, node, [&] { return __VA_ARGS__; });    \
  }
#define NODE(added, changed, ...)      \
  ADD(hipGraphAdd##added, __VA_ARGS__) \
  SET(hipGraph##changed, __VA_ARGS__) SET_IN(hipGraphExec##changed, __VA_ARGS__)

// clang-format off
NODE(KernelNode, KernelNodeSetParams, (const hipKernelNodeParams* p), kernel_node(p))
NODE(MemcpyNode, MemcpyNodeSetParams, (const hipMemcpy3DParms* p), copy_3d_node(p))
NODE(MemcpyNode1D, MemcpyNodeSetParams1D, (void* to, const void* from, size_t size, unsigned kind),
     copy_1d_node(to, from, size, kind))
NODE(MemcpyNodeToSymbol, MemcpyNodeSetParamsToSymbol,
     (const void* symbol, const void* from, size_t size, size_t offset, unsigned kind),
     copy_1d_node(address_in(symbol, size, offset), from, size, kind))
NODE(MemcpyNodeFromSymbol, MemcpyNodeSetParamsFromSymbol,
     (void* to, const void* symbol, size_t size, size_t offset, unsigned kind),
     copy_1d_node(to, address_in(symbol, size, offset), size, kind))
NODE(MemsetNode, MemsetNodeSetParams, (const hipMemsetParams* p), fill_node(p))
NODE(HostNode, HostNodeSetParams, (const hipHostNodeParams* p), host_node(p))
NODE(EventRecordNode, EventRecordNodeSetEvent, (void* event), event_node<RecordNode>(event))
NODE(EventWaitNode, EventWaitNodeSetEvent, (void* event), event_node<WaitNode>(event))

ADD(hipGraphAddChildGraphNode, (void* child), child_node(child))
SET_IN(hipGraphExecChildGraphNodeSetParams, (void* child), child_node(child))
ADD(hipGraphAddMemAllocNode, (v6::hipMemAllocNodeParams* p), allocation_node(p))
ADD(hipGraphAddMemFreeNode, (void* address), free_node(address))

ADD(hipGraphAddNode, (v6::hipGraphNodeParams* p), any_node(p, true))
SET(hipGraphNodeSetParams, (v6::hipGraphNodeParams* p), any_node(p, false))
SET_IN(hipGraphExecNodeSetParams, (v6::hipGraphNodeParams* p), any_node(p, false))

ADD(hipDrvGraphAddMemcpyNode, (const v6::HIP_MEMCPY3D* p), copy_3d_node(p))
SET(hipDrvGraphMemcpyNodeSetParams, (const v6::HIP_MEMCPY3D* p), copy_3d_node(p))
SET_IN(hipDrvGraphExecMemcpyNodeSetParams, (const v6::HIP_MEMCPY3D* p), copy_3d_node(p))
ADD(hipDrvGraphAddMemsetNode, (const v6::HIP_MEMSET_NODE_PARAMS* p), driver_fill_node(p))
SET_IN(hipDrvGraphExecMemsetNodeSetParams, (const v6::HIP_MEMSET_NODE_PARAMS* p),
       driver_fill_node(p))
ADD(hipDrvGraphAddMemFreeNode, (void* address), free_node(address))
// clang-format on

EXPORT Error hipGraphAddEmptyNode(Node** node, void* graph, void** dependencies, size_t count) {
  return add(node, graph, dependencies, count, [] { return EmptyNode{}; });
}

EXPORT Error hipGraphKernelNodeGetParams(void* handle, hipKernelNodeParams* parameters) {
  return get<KernelNode>(handle, parameters, [&](KernelNode& node) {
    auto& pointers = node_of(handle).argument_pointers;
    pointers.clear();
    for (const auto& each : node.kernel->parameters)
      pointers.push_back(&node.arguments[each.offset]);
    const auto& [grid, block, shared, is_cooperative] = node.shape;
    return hipKernelNodeParams{{block[0], block[1], block[2]}, nullptr,         function_of(node),
                               {grid[0], grid[1], grid[2]},    pointers.data(), unsigned(shared)};
  });
}

EXPORT Error hipGraphMemcpyNodeGetParams(void* handle, hipMemcpy3DParms* parameters) {
  return get<CopyNode>(handle, parameters, [](const CopyNode& node) {
    if (node.given.size() == sizeof(hipMemcpy3DParms))
      return from_bytes<hipMemcpy3DParms>(node.given);
    const auto [width, height, depth] = node.extent;
    const auto pitched = [&](const Rows& rows) {
      return hipPitchedPtr{pointer(rows.address), rows.pitch ? rows.pitch : node.extent.width,
                           node.extent.width,
                           rows.slice_pitch ? rows.slice_pitch / rows.pitch : node.extent.height};
    };
    return hipMemcpy3DParms{
        nullptr,  {}, pitched(node.from), nullptr, {}, pitched(node.to), {width, height, depth},
        node.kind};
  });
}

EXPORT Error hipDrvGraphMemcpyNodeGetParams(void* handle, v6::HIP_MEMCPY3D* parameters) {
  return get<CopyNode>(handle, parameters, [](const CopyNode& node) {
    require(node.given.size() == sizeof(v6::HIP_MEMCPY3D));
    return from_bytes<v6::HIP_MEMCPY3D>(node.given);
  });
}

EXPORT Error hipGraphMemsetNodeGetParams(void* handle, hipMemsetParams* parameters) {
  return get<FillNode>(handle, parameters, [](const FillNode& node) {
    const unsigned size = node.pattern.size();
    return hipMemsetParams{pointer(node.to.address),
                           size,
                           node.extent.height,
                           node.to.pitch,
                           from_bytes<unsigned>(node.pattern + std::string(3, 0)),
                           node.extent.width / size};
  });
}

EXPORT Error hipGraphHostNodeGetParams(void* handle, hipHostNodeParams* parameters) {
  return get<HostFunctionCall>(handle, parameters, [](const HostFunctionCall& node) {
    return hipHostNodeParams{node.function, node.data};
  });
}

EXPORT Error hipGraphChildGraphNodeGetGraph(void* handle, Graph** graph) {
  return get<ChildNode>(handle, graph, [](const ChildNode& node) { return node.graph.get(); });
}

EXPORT Error hipGraphEventRecordNodeGetEvent(void* handle, const void** event) {
  return get<RecordNode>(handle, event, [](const RecordNode& node) { return node.event; });
}

EXPORT Error hipGraphEventWaitNodeGetEvent(void* handle, const void** event) {
  return get<WaitNode>(handle, event, [](const WaitNode& node) { return node.event; });
}

EXPORT Error hipGraphMemAllocNodeGetParams(void* handle, v6::hipMemAllocNodeParams* parameters) {
  return get<AllocationNode>(handle, parameters, [](const AllocationNode& node) {
    if (!node.given.empty()) return from_bytes<v6::hipMemAllocNodeParams>(node.given);
    const Allocation& allocation = node.memory->allocation;
    return v6::hipMemAllocNodeParams{{kPinned, 0, {kDeviceLocation, allocation.device}, {}, 0, {}},
                                     nullptr,
                                     0,
                                     allocation.size,
                                     pointer(allocation.address)};
  });
}

EXPORT Error hipGraphMemFreeNodeGetParams(void* handle, u64* address) {
  return get<FreeNode>(handle, address, [](FreeNode node) { return node.allocation->address; });
}

EXPORT Error hipGraphKernelNodeSetAttribute(void* handle, int attribute, const char* value) {
  return call([&] {
    Node& node = node_of(handle);
    KernelNode changed = node.as<KernelNode>();
    require(value);
    const std::string bytes(value, attribute_size(attribute));
    if (attribute != v6::hipLaunchAttributeCooperative)
      return void(node.attributes[attribute] = bytes);
    changed.shape.cooperative = from_bytes<int>(bytes);
    require_runnable(changed);
    node.as<KernelNode>().shape = changed.shape;
  });
}

EXPORT Error hipGraphKernelNodeGetAttribute(void* handle, int attribute, char* value) {
  return call([&] {
    Node& node = node_of(handle);
    const int is_cooperative = node.as<KernelNode>().shape.cooperative;
    require(value);
    std::string bytes = attribute == v6::hipLaunchAttributeCooperative ? bytes_of(is_cooperative)
                                                                       : node.attributes[attribute];
    bytes.resize(attribute_size(attribute));
    bytes.copy(value, bytes.size());
  });
}

EXPORT Error hipGraphKernelNodeCopyAttributes(void* from, void* to) {
  return call([&] {
    node_of(to).as<KernelNode>().shape.cooperative =
        node_of(from).as<KernelNode>().shape.cooperative;
    node_of(to).attributes = node_of(from).attributes;
  });
}

}  // namespace pk::standin::hip
