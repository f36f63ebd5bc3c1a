#include "machine/dispatch.h"

#include <algorithm>

namespace pk {
namespace {

// The buffer of `-mprintf-kind=buffered` starts with the bytes used and the bytes available. This
// is ROCm's size, and the device library drops the messages that do not fit.
constexpr u32 kPrintfBytes = 4 << 20, kPrintfHeaderBytes = 8;

// An inlined `malloc` counts its allocations in the device library's own state. This is ROCm's
// size.
constexpr u32 kHeapStateBytes = 128 << 10;

std::string_view printed_messages(const Region& buffer) {
  const u32 used = std::min(read_as<u32>(buffer.data.get()), kPrintfBytes - kPrintfHeaderBytes);
  return {reinterpret_cast<const char*>(&buffer.data[kPrintfHeaderBytes]), used};
}

}  // namespace

Dispatch::Dispatch(Machine& machine, const LaunchRequest& request, const LoadedProgram& program,
                   Trial trial, Python& python, Keeps keeps)
    : machine(machine),
      request(request),
      program(program),
      trial(trial),
      python(python),
      keeps(std::move(keeps)) {
  if (program.uses_hostcalls) {
    hostcall_buffer = &machine.runtime_buffer("the hostcall buffer", Hostcalls::kBufferBytes);
    hostcall_buffer->unchecked = true;
    heap_state = &machine.runtime_buffer("the heap's state", kHeapStateBytes);
    heap_state->unchecked = true;
    hostcalls.emplace(*hostcall_buffer, python);
  }
  if (program.buffers_printf) {
    printf_buffer = &machine.runtime_buffer("the printf buffer", kPrintfBytes);
    printf_buffer->unchecked = true;
    std::memset(&printf_buffer->data[kPrintfHeaderBytes], 0,
                printed_messages(*printf_buffer).size());
    const u32 header[] = {0, kPrintfBytes - kPrintfHeaderBytes};
    printf_buffer->write(0, reinterpret_cast<const u8*>(header), sizeof header);
  }
}

void Dispatch::run(LaunchResult& result) {
  Launch launch = describe();
  Counters counters(machine.hardware.lds_banks);
  if (request.wants_counts && trial == Trial::kReal) launch.counters = &counters;
  launch.probes = &result.probes;
  machine.launches.push_back({request.kernel.id, trial, machine.real_launches, launch.grid,
                              launch.block, launch.resident_blocks, request.call_site,
                              is_second_level()});
  if (auto finding = request.kernel.is_metered
                         ? execute_metered(launch)
                         : execute(machine.device, program.program, launch, keeps))
    result.stops[int(trial)] = {*finding, hostcalls ? hostcalls->errors : ""};
  if (trial != Trial::kReal) return;
  result.serial = launch.serial;
  result.is_machine_code = program.program.sets_exec;
  result.counts = std::move(counters.sites);
  if (hostcalls) result.output = hostcalls->output;
  if (printf_buffer && !printed_messages(*printf_buffer).empty()) {
    const Value messages = Value::bytes(printed_messages(*printf_buffer));
    result.output += python.ask(list("format_printf_buffer", request.kernel.id, messages)).text();
  }
}

std::optional<Finding> Dispatch::execute_metered(Launch& launch) {
  const Value meter = python.ask(list("read_meter"));
  const u32 mutant = meter["mutant"].as<u32>();
  std::vector<std::shared_ptr<Region>> probes;
  for (u32 index = 0; index < program.variables.size(); ++index) {
    // The variables are static, so the compilers add to their names.
    const auto is_named = [&](const char* key) {
      return program.variables[index].name.find(meter[key].text()) != std::string::npos;
    };
    if (is_named("selector"))
      machine.variable(request.variables, program, index)
          ->write(0, reinterpret_cast<const u8*>(&mutant), sizeof mutant);
    if (!is_named("probes")) continue;
    probes.push_back(machine.variable(request.variables, program, index));
    probes.back()->unchecked = true;
    // This keeps it out of `Device::touched`, so that it is never rolled back. Code that only the
    // interleaved schedule runs is reached too, since a finding there fails the test.
    probes.back()->is_touched = true;
  }
  u64 ticks = 0;
  launch.most_ticks = meter["ticks_left"].as();
  launch.ticks = &ticks;
  auto finding = execute(machine.device, program.program, launch, keeps);
  Value reached = Value::list();
  for (const auto& each : probes)
    reached.append(Value::bytes({reinterpret_cast<const char*>(each->data.get()), each->size}));
  python.ask(list("add_to_meter", request.kernel.id, ticks, reached));
  return finding;
}

Launch Dispatch::describe() {
  const Kernel& kernel = request.kernel;
  Launch launch;
  launch.serial = u32(machine.launches.size());
  launch.trial = trial;
  launch.wave_size = kernel.wave_size;
  launch.grid = request.grid;
  for (int axis = 0; trial == Trial::kScreen && axis < 3; ++axis)
    if (!kernel.screen_reads_block_index[axis]) launch.grid[axis] = 1;
  launch.block = request.block;
  launch.resident_blocks =
      machine.hardware.resident_blocks(kernel.wave_size, volume(request.block), lds_bytes());
  launch.cpu_threads = request.cpu_threads;
  launch.timeout = request.timeout;
  launch.predicts_timeout = request.predicts_timeout;
  for (const Uniform& uniform : program.uniforms) launch.uniforms.push_back(value_of(uniform));
  for (i64 size : program.lds_sizes)
    launch.lds_sizes.push_back(std::max<i64>(size, 0) +
                               (size < 0 || program.program.sets_exec ? request.shared : 0));
  launch.observer = request.observer;
  launch.on_pass = [this, blocks = launch.blocks()] {
    if (hostcalls) hostcalls->restart();
    request.progress->start_pass(is_second_level() ? kSecondLevel : int(trial), blocks);
  };
  launch.on_print = [this](const std::string& message, bool is_error) {
    hostcalls->print(message, is_error);
  };
  launch.heap = request.heap;
  launch.on_hostcall = [this](const Place& first) {
    if (!hostcalls) return;
    hostcalls->serve([&](int lane, u64 size) {
      Place place = first;
      place.thread += lane;
      return request.heap->allocate(machine.device, place, size, true);
    });
  };
  launch.on_progress = [this](u32 finished) {
    python.check_signals();
    request.progress->advance(finished);
  };
  launch.is_waived = [this](const Finding& finding) {
    // Probes turn selects into branches, so only the findings that no lane survives are trusted.
    if (trial == Trial::kProbed)
      return finding.kind != "note" && finding.kind != "hang" && finding.kind != "not-emulated";
    if (trial == Trial::kScreen || (trial == Trial::kReal && !request.has_waivers)) return false;
    return python.ask(list("is_waived", machine.report(finding), trial)).as<bool>();
  };
  return launch;
}

u64 Dispatch::value_of(const Uniform& uniform) {
  const auto& parameters = request.kernel.parameters;
  const auto start = [&] { return parameters.empty() ? 0 : parameters.at(uniform.index).offset; };
  switch (uniform.kind) {
    case Uniform::kArgument: {
      u64 value = 0;
      const u64 at = std::min<u64>(start() + uniform.offset, request.arguments.size());
      request.arguments.copy(reinterpret_cast<char*>(&value), uniform.size, at);
      return value;
    }
    case Uniform::kArgumentAddress:
      return holding("the kernel's arguments", request.arguments).base + start();
    case Uniform::kArgumentBlock:
      return holding("the kernel's arguments", argument_bytes(0, uniform.index)).base;
    case Uniform::kArgumentWord: {
      u32 word = 0;
      argument_bytes(uniform.index, sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word);
      return word;
    }
    case Uniform::kVariable:
      return machine.variable(request.variables, program, uniform.index)->base;
    case Uniform::kDispatch:
      return holding("the dispatch packet",
                     dispatch_packet(request.grid, request.block, lds_bytes()))
          .base;
    case Uniform::kQueue: return holding("the queue", queue()).base;
    case Uniform::kImplicitArguments:
      return holding("the implicit arguments", hidden_arguments()).base;
    case Uniform::kGridSize: return request.grid.at(uniform.index);
    case Uniform::kBlockSize: return request.block.at(uniform.index);
    case Uniform::kDynamicLds: return request.shared;
    case Uniform::kGridBarrier:
      return request.cooperative ? grid_info_address() + kGridBarrierOffset : 0;
  }
  return 0;
}

std::string Dispatch::hidden_arguments() {
  const ImplicitPointers pointers{hostcall_buffer ? hostcall_buffer->base : 0, grid_info_address(),
                                  printf_buffer ? printf_buffer->base : 0,
                                  heap_state ? heap_state->base : 0};
  return implicit_arguments(program.code_object_version, request.grid, request.block,
                            request.shared, pointers);
}

// Part of the block that holds the arguments and the hidden ones. Other bytes are 0.
std::string Dispatch::argument_bytes(u64 offset, u64 size) {
  if (argument_block.empty()) {
    argument_block = request.arguments;
    const std::string hidden = program.hidden_arguments.empty() ? "" : hidden_arguments();
    for (const auto& [at, count, source] : program.hidden_arguments) {
      argument_block.resize(std::max<u64>(argument_block.size(), at + count));
      hidden.copy(&argument_block[at], count, source);
    }
  }
  std::string bytes = argument_block.substr(std::min<u64>(offset, argument_block.size()), size);
  return bytes.resize(size), bytes;
}

Region& Dispatch::holding(const char* name, std::string_view bytes, bool read_only) {
  Region& buffer = machine.runtime_buffer(name, bytes.size());
  buffer.write(0, reinterpret_cast<const u8*>(bytes.data()), bytes.size());
  buffer.read_only = read_only;
  return buffer;
}

u64 Dispatch::grid_info_address() {
  if (!request.cooperative) return 0;
  Region& info = holding("the grid's barrier", grid_info(request.grid, request.block), false);
  info.acquires = true;
  return info.base;
}

}  // namespace pk
