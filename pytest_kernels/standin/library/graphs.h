// Graphs: their nodes, what each node does, and the edges that order them.
#pragma once

#include <algorithm>
#include <variant>

#include "graph_memory.h"
#include "launches.h"

namespace pk::standin {

class Graph;

struct KernelNode {
  std::shared_ptr<Module> module;
  Kernel* kernel;
  LaunchShape shape;
  std::string arguments;
  const void* function = nullptr;  // the program's handle, which a captured node lacks
};

struct CopyNode {
  // Where the ends lie, as HIP and CUDA number the kinds of copies.
  unsigned direction() const;

  Rows to, from;
  Extent extent;
  unsigned kind;
  std::string given = {};  // the API's own description, if the program gave one
};

struct FillNode {
  Rows to;
  Extent extent;
  std::string pattern;
};

// A copy of this is a copy of the whole graph.
struct ChildNode {
  explicit ChildNode(const Graph& graph);
  ChildNode(const ChildNode& other) : ChildNode(*other.graph) {}
  ChildNode(ChildNode&&) = default;
  ChildNode& operator=(ChildNode other) { return graph = std::move(other.graph), *this; }

  std::shared_ptr<Graph> graph;
};

struct EmptyNode {};
struct WaitNode {
  const void* event;
};
struct RecordNode {
  const void* event;
};
struct AllocationNode {
  std::shared_ptr<GraphMemory> memory;
  std::string given = {};
};
struct FreeNode {
  Allocation* allocation;
};

using Operation = std::variant<KernelNode, CopyNode, FillNode, HostFunctionCall, ChildNode,
                               EmptyNode, WaitNode, RecordNode, AllocationNode, FreeNode>;

struct Node;
using Nodes = std::vector<Node*>;

struct Node {
  // Throws Error::kInvalidValue if the node does something else.
  template <class T> T& as() {
    require(std::holds_alternative<T>(operation));
    return std::get<T>(operation);
  }
  // The number that HIP and CUDA give its type.
  int type() const;
  bool owns_memory() const;

  Operation operation;
  Graph* graph;  // null once the node is destroyed
  u32 call_site;
  u64 id, original = 0;       // the second is the id of the node that it is a clone of
  std::optional<int> device;  // if it was captured on another device than its graph
  bool is_enabled = true;
  Nodes dependencies, dependents;
  // Programs can read these back, and they change nothing else.
  std::map<int, std::string> attributes;
  std::vector<void*> argument_pointers;
};

// Its functions throw Error::kInvalidValue for a node of another graph.
class Graph {
 public:
  Graph();
  Graph(const Graph& original);
  ~Graph();

  std::shared_ptr<Node> add(Operation operation, const Nodes& dependencies);
  void remove(Node& node);
  void add_edge(Node& from, Node& to);
  void remove_edge(Node& from, Node& to);

  // Each node follows its dependencies. Throws Error::kInvalidValue if there is a cycle.
  Nodes in_order() const;
  // The clone of `original`, here or in a child graph.
  Node& clone_of(const Node& original) const;
  bool owns_memory() const;
  // The graph in Graphviz's language.
  std::string dot() const;

  std::vector<std::shared_ptr<Node>> nodes;
  bool was_instantiated = false;

 private:
  std::shared_ptr<Node> keep(Node node);
  Node* find_clone(const Node& original) const;
};

// These throw Error::kInvalidValue if the handle names no live graph or node.
Graph& graph_of(const void* handle);
Node& node_of(const void* handle);
Nodes nodes_of(const void* const* handles, std::size_t count);

// Gives a graph to the program, and returns its handle.
Graph* hand_over(std::shared_ptr<Graph> graph);
// These two are only for graphs that the program owns, which child graphs are not.
std::shared_ptr<Graph> owned_graph(const void* handle);
bool destroy_graph(const void* handle);

template <class T, class U> bool holds(const std::vector<T>& all, const U& one) {
  return std::find(all.begin(), all.end(), one) != all.end();
}

template <class T, class U> void erase(std::vector<T>& all, const U& one) {
  all.erase(std::remove(all.begin(), all.end(), one), all.end());
}

}  // namespace pk::standin
