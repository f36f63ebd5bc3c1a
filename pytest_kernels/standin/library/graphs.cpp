#include "graphs.h"

#include <unordered_set>

#include "call_sites.h"

namespace pk::standin {
namespace {

struct Handles {
  std::unordered_set<const void*> graphs, nodes;
  std::unordered_map<const void*, std::shared_ptr<Graph>> owned;
  u64 last_id = 0;
};

Handles& handles() {
  static Handles* const all = new Handles;
  return *all;
}

void link(Node& from, Node& to) {
  from.dependents.push_back(&to);
  to.dependencies.push_back(&from);
}

void forget(Node& node) {
  node.graph = nullptr;
  handles().nodes.erase(&node);
}

std::string dot_body(const Graph& graph) {
  constexpr const char* kLabels[] = {"KERNEL",    "MEMCPY",  "MEMSET",     "HOST",
                                     "GRAPH",     "EMPTY",   "EVENT_WAIT", "EVENT_RECORD",
                                     "MEM_ALLOC", "MEM_FREE"};
  std::string text;
  for (const auto& node : graph.nodes) {
    const std::string id = std::to_string(node->id);
    text += id + " [label=" + kLabels[node->operation.index()] + "];\n";
    for (const Node* next : node->dependents)
      text += id + " -> " + std::to_string(next->id) + ";\n";
    if (const auto* child = std::get_if<ChildNode>(&node->operation))
      text += "subgraph cluster_" + id + " {\n" + dot_body(*child->graph) + "}\n";
  }
  return text;
}

}  // namespace

unsigned CopyNode::direction() const {
  const auto is_on_device = [](const Rows& rows) {
    const Allocation* const allocation = allocation_at(rows.address);
    return allocation && !allocation->is_on_host();
  };
  return 2 * is_on_device(from) + is_on_device(to);
}

ChildNode::ChildNode(const Graph& graph) : graph(std::make_shared<Graph>(graph)) {}

int Node::type() const {
  constexpr int kSemaphoreTypes = 2;  // they are numbered before the two for memory
  return int(operation.index()) + (owns_memory() ? kSemaphoreTypes : 0);
}

bool Node::owns_memory() const {
  return std::holds_alternative<AllocationNode>(operation) ||
         std::holds_alternative<FreeNode>(operation);
}

Graph::Graph() { handles().graphs.insert(this); }

Graph::Graph(const Graph& original) : Graph() {
  std::unordered_map<const Node*, Node*> clones;
  for (const auto& node : original.nodes) {
    Node* const clone = clones[node.get()] = keep(*node).get();
    clone->original = node->id;
  }
  for (const auto& node : nodes)
    for (Nodes* const list : {&node->dependencies, &node->dependents})
      for (Node*& other : *list) other = clones[other];
}

Graph::~Graph() {
  handles().graphs.erase(this);
  for (const auto& node : nodes) forget(*node);
}

std::shared_ptr<Node> Graph::keep(Node node) {
  node.graph = this;
  node.id = ++handles().last_id;
  handles().nodes.insert(nodes.emplace_back(std::make_shared<Node>(std::move(node))).get());
  return nodes.back();
}

std::shared_ptr<Node> Graph::add(Operation operation, const Nodes& dependencies) {
  std::unordered_set<const Node*> seen;
  for (const Node* each : dependencies) require(each->graph == this && seen.insert(each).second);
  const auto node = keep({std::move(operation), this, call_site(), 0, 0, {}, true, {}, {}, {}, {}});
  for (Node* const each : dependencies) link(*each, *node);
  return node;
}

void Graph::remove(Node& node) {
  require(!node.owns_memory(), Error::kNotSupported);
  for (Node* const other : node.dependencies) erase(other->dependents, &node);
  for (Node* const other : node.dependents) erase(other->dependencies, &node);
  forget(node);
  nodes.erase(std::find_if(nodes.begin(), nodes.end(),
                           [&](const auto& each) { return each.get() == &node; }));
}

void Graph::add_edge(Node& from, Node& to) {
  require(from.graph == this && to.graph == this && &from != &to && !holds(from.dependents, &to));
  link(from, to);
}

void Graph::remove_edge(Node& from, Node& to) {
  require(from.graph == this && holds(from.dependents, &to));
  erase(from.dependents, &to);
  erase(to.dependencies, &from);
}

Nodes Graph::in_order() const {
  Nodes order;
  std::unordered_map<const Node*, std::size_t> reached;
  for (const auto& node : nodes)
    if (node->dependencies.empty()) order.push_back(node.get());
  for (std::size_t n = 0; n < order.size(); ++n)
    for (Node* const next : order[n]->dependents)
      if (++reached[next] == next->dependencies.size()) order.push_back(next);
  require(order.size() == nodes.size());
  return order;
}

Node* Graph::find_clone(const Node& original) const {
  for (const auto& node : nodes) {
    if (node->original == original.id) return node.get();
    if (const auto* child = std::get_if<ChildNode>(&node->operation))
      if (Node* const found = child->graph->find_clone(original)) return found;
  }
  return nullptr;
}

Node& Graph::clone_of(const Node& original) const {
  Node* const found = find_clone(original);
  require(found);
  return *found;
}

bool Graph::owns_memory() const {
  return std::any_of(nodes.begin(), nodes.end(), [](auto& node) { return node->owns_memory(); });
}

std::string Graph::dot() const { return "digraph dot {\n" + dot_body(*this) + "}\n"; }

Graph& graph_of(const void* handle) {
  require(handles().graphs.count(handle));
  return *static_cast<Graph*>(const_cast<void*>(handle));
}

Node& node_of(const void* handle) {
  require(handles().nodes.count(handle));
  return *static_cast<Node*>(const_cast<void*>(handle));
}

Nodes nodes_of(const void* const* handles, std::size_t count) {
  require(handles || !count);
  Nodes nodes;
  for (std::size_t n = 0; n < count; ++n) nodes.push_back(&node_of(handles[n]));
  return nodes;
}

Graph* hand_over(std::shared_ptr<Graph> graph) {
  return (handles().owned[graph.get()] = graph).get();
}

std::shared_ptr<Graph> owned_graph(const void* handle) {
  require(handles().owned.count(handle));
  return handles().owned[handle];
}

bool destroy_graph(const void* handle) { return handles().owned.erase(handle); }

}  // namespace pk::standin
