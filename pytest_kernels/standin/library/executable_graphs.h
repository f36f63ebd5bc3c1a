// Instantiated graphs, and their launches.
//
// A launch spreads the nodes over streams of the graph's own, its branches, so that only the edges
// order them. Races between nodes, and nodes that wait, are then those of any other streams.
#pragma once

#include "graphs.h"

namespace pk::standin {

// HIP and CUDA give these the same numbers.
enum class UpdateResult { kSuccess, kTopologyChanged = 2, kTypeChanged, kParametersChanged = 5 };

class ExecutableGraph {
 public:
  static constexpr u64 kFreesOnLaunch = 1;

  ExecutableGraph(Graph& original, u64 flags);
  ExecutableGraph(const ExecutableGraph&) = delete;
  ~ExecutableGraph();

  void launch(Stream& stream);
  // Takes the parameters of `changed`, or else changes nothing and names the node at fault.
  std::pair<UpdateResult, Node*> update(const Graph& changed);
  // Changes the clone of one node. Throws Error::kInvalidValue.
  void update(const Node& original, Operation operation);

  Graph graph;
  const u64 flags;

 private:
  Stream& branch(int device, std::size_t index);

  const u32 number;
  std::map<std::pair<int, std::size_t>, Stream*> branches;
  Completions last_launch;
};

ExecutableGraph* instantiate(Graph& graph, u64 flags);
// Both throw Error::kInvalidValue. A graph's launches go on after it is destroyed.
std::shared_ptr<ExecutableGraph> executable_of(const void* handle);
void destroy_executable(const void* handle);

}  // namespace pk::standin
