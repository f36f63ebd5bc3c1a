#include "executable_graphs.h"

#include "events.h"
#include "supervisor.h"

namespace pk::standin {
namespace {

std::map<const void*, std::shared_ptr<ExecutableGraph>>& executables() {
  static auto& all = *new std::map<const void*, std::shared_ptr<ExecutableGraph>>;
  return all;
}

u32 instantiated = 0;

// A node in one launch. The nodes of a child graph are steps like any others.
struct Step {
  const Node* node;  // valid only until the first step is queued, which may release the lock
  std::vector<Step*> after, before = {};
  std::size_t queued_dependencies = 0;

  std::unique_ptr<Work> work = nullptr;
  int device = 0;
  const void *awaited_event = nullptr, *recorded_event = nullptr;
  Stream* branch = nullptr;
  std::shared_ptr<Completion> completion = nullptr;
};

// Returns the steps that end the graph.
std::vector<Step*> add_steps(std::deque<Step>& steps, const Graph& graph,
                             const std::vector<Step*>& start) {
  std::unordered_map<const Node*, Step*> by_node;
  std::vector<Step*> ends;
  for (const Node* node : graph.in_order()) {
    std::vector<Step*> after = node->dependencies.empty() ? start : std::vector<Step*>{};
    for (const Node* each : node->dependencies) after.push_back(by_node[each]);
    if (const auto* child = std::get_if<ChildNode>(&node->operation))
      after = add_steps(steps, *child->graph, after);
    Step* const step = by_node[node] = &steps.emplace_back(Step{node, after});
    for (Step* const each : after) each->before.push_back(step);
    if (node->dependents.empty()) ends.push_back(step);
  }
  return ends.empty() ? start : ends;
}

// Gives a step what it needs of its node.
struct Preparer {
  void operator()(const KernelNode& node) {
    step.work =
        std::make_unique<KernelLaunch>(node.module, *node.kernel, node.shape, node.arguments);
  }
  void operator()(const CopyNode& node) {
    step.work = std::make_unique<Copy>(node.to, node.from, node.extent);
  }
  void operator()(const FillNode& node) {
    step.work = std::make_unique<Fill>(node.to, node.extent, node.pattern);
  }
  void operator()(const HostFunctionCall& call) { step.work = std::make_unique<HostCall>(call); }
  void operator()(const ChildNode&) {}
  void operator()(const EmptyNode&) {}
  void operator()(const WaitNode& node) { step.awaited_event = node.event; }
  void operator()(const RecordNode& node) { step.recorded_event = node.event; }
  void operator()(const AllocationNode& node) { step.work = node.memory->start_of_life(); }
  void operator()(const FreeNode& node) {
    step.work = lifetime_mark(Actor::kFree, *node.allocation);
  }

  Step& step;
};

// A host call counts as a wait of the host for all before it, which would hide that work's races
// with later steps. It therefore goes only when nothing else can.
std::vector<Step*> in_queueing_order(std::deque<Step>& steps) {
  std::vector<Step*> order;
  std::deque<Step*> ready, host_calls;
  const auto add = [&](Step& step) {
    const bool is_host_call = std::holds_alternative<HostFunctionCall>(step.node->operation);
    (is_host_call ? host_calls : ready).push_back(&step);
  };
  for (Step& step : steps)
    if (step.after.empty()) add(step);
  while (order.size() < steps.size()) {
    auto& from = ready.empty() ? host_calls : ready;
    order.push_back(from.front());
    from.pop_front();
    for (Step* const next : order.back()->before)
      if (++next->queued_dependencies == next->after.size()) add(*next);
  }
  return order;
}

void require_launchable(const std::deque<Step>& steps, bool may_allocate_again) {
  std::set<const Allocation*> freed;
  for (const Step& step : steps) {
    const Operation& operation = step.node->operation;
    if (const auto* node = std::get_if<WaitNode>(&operation)) event_of(node->event);
    if (const auto* node = std::get_if<RecordNode>(&operation)) event_of(node->event);
    if (const auto* node = std::get_if<FreeNode>(&operation)) freed.insert(node->allocation);
  }
  for (const Step& step : steps)
    if (const auto* node = std::get_if<AllocationNode>(&step.node->operation))
      require(may_allocate_again || !node->memory->is_in_use() ||
              freed.count(&node->memory->allocation));
}

UpdateResult compare(const Operation& old, const Operation& changed);

// Pairs the nodes in their order, as HIP does.
std::pair<UpdateResult, Node*> compare(const Graph& old, const Graph& changed) {
  const Nodes before = old.in_order(), after = changed.in_order();
  if (before.size() != after.size()) return {UpdateResult::kTopologyChanged, nullptr};
  for (std::size_t n = 0; n < before.size(); ++n) {
    const UpdateResult result = compare(before[n]->operation, after[n]->operation);
    if (result != UpdateResult::kSuccess) return {result, after[n]};
    if (before[n]->dependencies.size() != after[n]->dependencies.size())
      return {UpdateResult::kTopologyChanged, after[n]};
  }
  return {UpdateResult::kSuccess, nullptr};
}

UpdateResult compare(const Operation& old, const Operation& changed) {
  if (old.index() != changed.index()) return UpdateResult::kTypeChanged;
  if (const auto* child = std::get_if<ChildNode>(&old))
    return compare(*child->graph, *std::get<ChildNode>(changed).graph).first;
  const auto *copy = std::get_if<CopyNode>(&old), *other = std::get_if<CopyNode>(&changed);
  const bool turns = copy && copy->kind != other->kind && copy->direction() != other->direction();
  return turns ? UpdateResult::kParametersChanged : UpdateResult::kSuccess;
}

void assign(Node& node, const Operation& changed);

void assign(Graph& graph, const Graph& changed) {
  const Nodes before = graph.in_order(), after = changed.in_order();
  for (std::size_t n = 0; n < before.size(); ++n) {
    assign(*before[n], after[n]->operation);
    before[n]->call_site = after[n]->call_site;
  }
}

// A child graph keeps its own nodes, by which the program's handles are found.
void assign(Node& node, const Operation& changed) {
  if (const auto* child = std::get_if<ChildNode>(&changed))
    return assign(*node.as<ChildNode>().graph, *child->graph);
  node.operation = changed;
}

}  // namespace

ExecutableGraph::ExecutableGraph(Graph& original, u64 flags)
    : graph(original), flags(flags), number(++instantiated) {
  std::deque<Step> steps;
  add_steps(steps, graph, {});  // this fails if there is a cycle
  require(!original.was_instantiated || !original.owns_memory(), Error::kNotSupported);
  original.was_instantiated = true;
}

ExecutableGraph::~ExecutableGraph() {
  for (const auto& [key, stream] : branches)
    if (find_stream(stream)) destroy_stream(*stream);
}

Stream& ExecutableGraph::branch(int device, std::size_t index) {
  Stream*& stream = branches[{device, index}];
  // A reset of the device destroys it.
  if (find_stream(stream)) return *stream;
  stream = &create_stream(
      device, false, "branch " + std::to_string(index + 1) + " of graph " + std::to_string(number));
  stream->timeline->graph = number;
  return *stream;
}

void ExecutableGraph::launch(Stream& stream) {
  if (stream.capture) not_emulated("the launch of a graph in a stream that is being captured");
  std::deque<Step> steps;
  add_steps(steps, graph, {});
  // Work that still waits may yet free the memory.
  require_launchable(steps, flags & kFreesOnLaunch || !is_ready(stream));
  for (Step& step : steps) {
    step.device = step.node->device.value_or(stream.device);
    if (step.node->is_enabled) std::visit(Preparer{step}, step.node->operation);
    if (step.work) step.work->call_site = step.node->call_site;
  }
  const std::vector<Step*> order = in_queueing_order(steps);

  // A graph's launches never overlap, even in different streams.
  const Completions start{enqueue(stream, nullptr, last_launch)};
  Completions ends;
  std::size_t branches_used = 0;
  for (Step* const step : order) {
    Completions awaited = step->after.empty() ? start : Completions{};
    for (const Step* each : step->after) {
      awaited.push_back(each->completion);
      if (each->branch->last == each->completion && each->device == step->device)
        step->branch = each->branch;
    }
    if (!step->branch) step->branch = &branch(step->device, branches_used++);
    if (step->awaited_event)
      for (const auto& each : event_of(step->awaited_event).awaited())
        if (!each->captured) awaited.push_back(each);
    step->completion = enqueue(*step->branch, std::move(step->work), std::move(awaited));
    if (step->recorded_event) event_of(step->recorded_event).recorded = step->completion;
    if (step->before.empty()) ends.push_back(step->completion);
  }
  last_launch = {enqueue(stream, nullptr, std::move(ends))};
}

std::pair<UpdateResult, Node*> ExecutableGraph::update(const Graph& changed) {
  const auto result = compare(graph, changed);
  if (result.first == UpdateResult::kSuccess) assign(graph, changed);
  return result;
}

void ExecutableGraph::update(const Node& original, Operation operation) {
  Node& node = graph.clone_of(original);
  require(compare(node.operation, operation) == UpdateResult::kSuccess);
  assign(node, operation);
}

ExecutableGraph* instantiate(Graph& graph, u64 flags) {
  const auto made = std::make_shared<ExecutableGraph>(graph, flags);
  return (executables()[made.get()] = made).get();
}

std::shared_ptr<ExecutableGraph> executable_of(const void* handle) {
  const auto entry = executables().find(handle);
  require(entry != executables().end());
  return entry->second;
}

void destroy_executable(const void* handle) { require(executables().erase(handle)); }

}  // namespace pk::standin
