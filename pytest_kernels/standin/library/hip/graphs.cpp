// Graphs, their edges and their launches, as in hipamd/src/hip_graph.cpp.
#include <fstream>

#include "capture.h"
#include "devices.h"
#include "executable_graphs.h"
#include "hip/calls.h"
#include "hip/layouts.h"
#include "supervisor.h"

namespace pk::standin::hip {
namespace {

using std::size_t;

// With no array, only the count is given. Otherwise `*count` is the array's size at first.
void give_nodes(const Nodes& all, Node** array, size_t* count) {
  require(count);
  for (size_t n = 0; array && n < *count; ++n) array[n] = n < all.size() ? all[n] : nullptr;
  *count = array ? std::min(*count, all.size()) : all.size();
}

Error change_edges(void (Graph::*change)(Node&, Node&), void* handle, void* const* from,
                   void* const* to, size_t count) {
  return call([&] {
    Graph& graph = graph_of(handle);
    const Nodes tails = nodes_of(from, count), heads = nodes_of(to, count);
    for (size_t n = 0; n < count; ++n) (graph.*change)(*tails[n], *heads[n]);
  });
}

bool& enabled_flag(void* executable, void* handle) {
  Node& node = executable_of(executable)->graph.clone_of(node_of(handle));
  require(node.type() <= v6::hipGraphNodeTypeMemset);
  return node.is_enabled;
}

int pool_attribute(unsigned attribute) {
  constexpr int kInPool[] = {Pool::kUsed, Pool::kMostUsed, Pool::kReserved, Pool::kMostReserved};
  require(attribute < std::size(kInPool));
  return kInPool[attribute];
}

}  // namespace

EXPORT Error hipGraphCreate(Graph** graph, unsigned flags) {
  return call([&] { require(graph && !flags), *graph = hand_over(std::make_shared<Graph>()); });
}

EXPORT Error hipGraphClone(Graph** clone, void* handle) {
  return call([&] {
    require(clone);
    require(!graph_of(handle).owns_memory(), Error::kNotSupported);
    *clone = hand_over(std::make_shared<Graph>(graph_of(handle)));
  });
}

EXPORT Error hipGraphDestroy(void* graph) {
  return call([&] { require(graph), require(destroy_graph(graph), Error::kIllegalState); });
}

EXPORT Error hipGraphDestroyNode(void* node) {
  return call([&] { node_of(node).graph->remove(node_of(node)); });
}

EXPORT Error hipGraphNodeFindInClone(Node** found, void* original, void* clone) {
  return call([&] { give(found, &graph_of(clone).clone_of(node_of(original))); });
}

EXPORT Error hipGraphAddDependencies(void* graph, void** from, void** to, size_t count) {
  return change_edges(&Graph::add_edge, graph, from, to, count);
}

EXPORT Error hipGraphRemoveDependencies(void* graph, void** from, void** to, size_t count) {
  return change_edges(&Graph::remove_edge, graph, from, to, count);
}

EXPORT Error hipGraphGetNodes(void* graph, Node** nodes, size_t* count) {
  return call([&] { give_nodes(graph_of(graph).in_order(), nodes, count); });
}

EXPORT Error hipGraphGetRootNodes(void* graph, Node** nodes, size_t* count) {
  return call([&] {
    Nodes roots;
    for (const auto& node : graph_of(graph).nodes)
      if (node->dependencies.empty()) roots.push_back(node.get());
    give_nodes(roots, nodes, count);
  });
}

EXPORT Error hipGraphGetEdges(void* graph, Node** from, Node** to, size_t* count) {
  return call([&] {
    require(count && !from == !to);
    Nodes tails, heads;
    for (const auto& node : graph_of(graph).nodes)
      for (Node* const next : node->dependents) tails.push_back(node.get()), heads.push_back(next);
    size_t room = *count;
    give_nodes(tails, from, &room);
    give_nodes(heads, to, count);
  });
}

EXPORT Error hipGraphNodeGetDependencies(void* node, Node** nodes, size_t* count) {
  return call([&] { give_nodes(node_of(node).dependencies, nodes, count); });
}

EXPORT Error hipGraphNodeGetDependentNodes(void* node, Node** nodes, size_t* count) {
  return call([&] { give_nodes(node_of(node).dependents, nodes, count); });
}

EXPORT Error hipGraphNodeGetType(void* node, int* type) {
  return call([&] {
    // HIP 5.2 counts from 1, and only the compiler tells it from a later HIP 5.
    static const int first = linked_version() == 5 && ask("is_before_hip_5_3").as<bool>();
    give(type, first + node_of(node).type());
  });
}

EXPORT Error hipGraphDebugDotPrint(void* graph, const char* path, unsigned) {
  return call([&] {
    const std::string text = graph_of(graph).dot();
    require(path);
    require(bool(std::ofstream(path) << text << std::flush), Error::kOperatingSystem);
  });
}

EXPORT Error hipGraphInstantiateWithFlags(void** executable, void* graph, u64 flags) {
  return call([&] {
    require(executable && (flags <= ExecutableGraph::kFreesOnLaunch ||
                           flags == v6::hipGraphInstantiateFlagUseNodePriority));
    *executable = instantiate(graph_of(graph), flags);
  });
}

EXPORT Error hipGraphInstantiate(void** executable, void* graph, void**, char*, size_t) {
  return hipGraphInstantiateWithFlags(executable, graph, 0);
}

EXPORT Error hipGraphInstantiateWithParams(void** executable, void* graph,
                                           v6::hipGraphInstantiateParams* parameters) {
  return call([&] {
    require(executable && parameters);
    const u64 flags = parameters->flags;
    parameters->result_out = 1;
    require(flags <= v6::hipGraphInstantiateFlagUseNodePriority && !(flags & (flags - 1)));
    if (flags == v6::hipGraphInstantiateFlagUpload) stream_of(parameters->uploadStream);
    *executable = instantiate(graph_of(graph), flags);
    parameters->result_out = 0, parameters->errNode_out = nullptr;
  });
}

EXPORT Error hipGraphExecDestroy(void* executable) {
  return call([&] { destroy_executable(executable); });
}

EXPORT Error hipGraphExecGetFlags(void* executable, u64* flags) {
  return call([&] { give(flags, executable_of(executable)->flags); });
}

EXPORT Error hipGraphExecUpdate(void* executable, void* graph, Node** culprit,
                                UpdateResult* result) {
  return call([&] {
    require(culprit && result);
    std::tie(*result, *culprit) = executable_of(executable)->update(graph_of(graph));
    require(*result == UpdateResult::kSuccess, Error::kGraphUpdateFailure);
  });
}

EXPORT Error hipGraphNodeSetEnabled(void* executable, void* node, unsigned is_enabled) {
  return call([&] { enabled_flag(executable, node) = is_enabled; });
}

EXPORT Error hipGraphNodeGetEnabled(void* executable, void* node, unsigned* is_enabled) {
  return call([&] { give(is_enabled, enabled_flag(executable, node)); });
}

// HIP checks the arguments, and does nothing more.
EXPORT Error hipGraphUpload(void* executable, void* stream) {
  return call([&] { executable_of(executable), stream_of(stream); });
}

EXPORT Error hipGraphLaunch(void* executable, void* stream) {
  return call([&] {
    const auto graph = executable_of(executable);
    // An earlier launch that failed is reported first, as it may cause a finding in this one.
    if (linked_version() < 7) note_error_lost();
    if (rules().isolates_captures && stream_of(stream).capture) refuse_wait_for(stream_of(stream));
    graph->launch(stream_of(stream));
  });
}

EXPORT Error hipGraphLaunch_spt(void* executable, void* stream) {
  return hipGraphLaunch(executable, per_thread(stream));
}

EXPORT Error hipDeviceGetGraphMemAttribute(int device, unsigned attribute, void* value) {
  return call([&] { graph_pool(valid_device(device)).get(pool_attribute(attribute), value); });
}

EXPORT Error hipDeviceSetGraphMemAttribute(int device, unsigned attribute, const void* value) {
  return call([&] { graph_pool(valid_device(device)).set(pool_attribute(attribute), value); });
}

EXPORT Error hipDeviceGraphMemTrim(int device) {
  return call([&] { valid_device(device); });
}

}  // namespace pk::standin::hip
