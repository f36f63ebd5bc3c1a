#include "machine/machine.h"

#include <algorithm>

#include "machine/dispatch.h"

namespace pk {
namespace {

void write(Region& region, u64 offset, std::string_view bytes) {
  region.write(offset, reinterpret_cast<const u8*>(bytes.data()),
               std::min<u64>(bytes.size(), region.size - offset));
}

}  // namespace

u32 Hardware::resident_blocks(int wave_size, u64 threads, u64 block_lds_bytes) const {
  constexpr u64 kThreadsPerComputeUnit = 2048;
  const u64 by_waves = kThreadsPerComputeUnit / ((threads + wave_size - 1) / wave_size * wave_size);
  const u64 by_lds = lds_bytes / std::max<u64>(1, block_lds_bytes);
  return compute_units * u32(std::max<u64>(1, std::min(by_waves, by_lds)));
}

void Variables::set(const std::string& name, std::string_view bytes) {
  values[name].replace(0, bytes.size(), bytes);
  for (const auto& version : allocated[name]) write(*version.second, 0, bytes);
}

std::shared_ptr<Region> Machine::allocate(std::string name, u64 rows, u64 row_bytes, u64 pitch,
                                          u32 call_site) {
  auto buffer = device.allocate(rows, row_bytes, pitch);
  buffers.resize(buffer->label + 1);
  buffers.back() = {std::move(name), false, buffer->base, buffer->size,
                    row_bytes,       pitch, call_site};
  return buffer;
}

std::shared_ptr<Region> Machine::adopt(std::string name, u64 address, u64 size, u32 call_site) {
  auto buffer = device.adopt(address, size);
  buffers.resize(buffer->label + 1);
  buffers.back() = {std::move(name), false, address, size, size, size, call_site};
  return buffer;
}

std::shared_ptr<Region> Machine::variable(Variables& variables, const LoadedProgram& program,
                                          u32 index) {
  const Variable& variable = program.variables.at(index);
  if (const auto bound = variables.bound.find(variable.name); bound != variables.bound.end())
    return bound->second;
  // IR and machine code differ in how many zeros they spell out.
  const std::string initial =
      variable.initial.substr(0, variable.initial.find_last_not_of('\0') + 1);
  auto& buffer = variables.allocated[variable.name][{variable.size, initial}];
  if (buffer) return buffer;
  buffer = allocate(variable.name, 1, variable.size, variable.size);
  buffers.back().is_variable = buffer->all_defined = true;
  buffer->read_only = variable.is_constant;
  write(*buffer, 0, variable.initial);
  for (const auto& [position, target, offset] : variable.pointers) {
    const u64 address = this->variable(variables, program, target)->base + offset;
    buffer->write(position, reinterpret_cast<const u8*>(&address), sizeof address);
  }
  if (const auto value = variables.values.find(variable.name); value != variables.values.end())
    write(*buffer, 0, value->second);
  return buffer;
}

Region& Machine::runtime_buffer(const char* name, u64 size) {
  auto& buffer = runtime_buffers[{name, size}];
  if (!buffer) buffer = allocate(name, 1, size, size);
  buffer->all_defined = true;
  buffer->counted = false;
  return *buffer;
}

Finding Machine::explain(const Region& buffer, u64 offset, u64 count) const {
  Finding finding{"uninitialized", "output", {}};
  for (u64 at = offset; at < std::min(offset + count, buffer.size) && finding.events.empty(); ++at)
    if (buffer.state_at(at) == kUndefined) device.origins.trace(buffer.origins[at], finding);
  return finding;
}

LaunchResult Machine::launch(LaunchRequest request, Python& python) {
  HeapChanges changes(heaps[0]);
  if (!request.heap) request.heap = &changes;
  request.heap->on_allocation = [this](const Region& buffer, const Place& place) {
    buffers.resize(std::max<std::size_t>(buffers.size(), buffer.label + 1));
    const u64 size = buffer.size;
    buffers[buffer.label] = {"heap memory", false, buffer.base, size, size, size, 0, 0, place};
  };
  Kernel& kernel = request.kernel;
  LaunchProgress progress(python, kernel.id, request.progress_delay);
  request.progress = &progress;
  LaunchResult result;
  bool is_too_costly = false;
  const auto run = [&](const LoadedProgram& program, Trial trial) {
    if (is_too_costly) return;
    Dispatch(*this, request, program, trial, python).run(result);
    const auto& stop = result.stop(trial);
    is_too_costly = request.predicts_timeout && stop && stop->finding.cause == "timeout";
  };
  ++real_launches;
  if (kernel.is_probed) kernel.is_probed = python.ask(list("wants_probes", kernel.id)).as<bool>();
  if (kernel.is_probed) {
    if (!kernel.probed) kernel.probed.emplace(python.ask(list("probed_program", kernel.id)).text());
    // Not through `run`, because this trial's pace must not decide the verdict.
    Dispatch(*this, request, *kernel.probed, Trial::kProbed, python).run(result);
  }
  if (kernel.screen) run(*kernel.screen, Trial::kScreen);
  if (kernel.has_checks && !is_too_costly && (!kernel.screen || result.stop(Trial::kScreen))) {
    if (!kernel.checked)
      kernel.checked.emplace(python.ask(list("checked_program", kernel.id)).text());
    run(*kernel.checked, Trial::kChecked);
  }
  if (!is_too_costly) run_levels(request, python, result);
  progress.end();
  device.apply_marks();
  if (kernel.is_probed) {
    const auto& stop = result.stop(Trial::kProbed);
    const bool is_cut_short = stop && !result.stop(Trial::kReal) && !is_too_costly;
    const std::string reached(result.probes.begin(), result.probes.end());
    python.ask(list("add_probes", kernel.id, Value::bytes(reached),
                    is_cut_short ? report(stop->finding) : Value()));
  }
  return result;
}

void Machine::run_levels(const LaunchRequest& request, Python& python, LaunchResult& result) {
  Kernel& kernel = request.kernel;
  const auto run = [&](const LoadedProgram& program, const Keeps& keeps) {
    result.stops[int(Trial::kReal)].reset();
    result.output.clear();
    Dispatch(*this, request, program, Trial::kReal, python, keeps).run(result);
  };
  if (!kernel.has_two_levels) return run(kernel.real, nullptr);

  const auto gives_no_verdict = [&](const Finding& finding) {
    return python.ask(list("gives_no_verdict", kernel.id, report(finding))).as<bool>();
  };
  bool goes_on = false, ir_passes = false;
  run(kernel.real, [&](const std::optional<Finding>& finding) {
    ir_passes = !finding;
    if (ir_passes ? !kernel.has_own_waits : !gives_no_verdict(*finding)) return true;
    if (!kernel.second_level) {
      const Value lowered = python.ask(list("second_level", kernel.id));
      if (lowered.is_nil()) return true;
      kernel.second_level.emplace(lowered.text());
    }
    goes_on = true;
    return false;
  });
  if (!goes_on) return;
  std::vector<Counts> counts_of_ir = std::move(result.counts);
  run(*kernel.second_level, [&](const std::optional<Finding>& finding) {
    goes_on = ir_passes && finding && gives_no_verdict(*finding);
    return !goes_on;
  });
  if (goes_on) return run(kernel.real, nullptr);
  // Budgets and baselines of a kernel whose IR runs are written for that level.
  if (ir_passes) result.counts = std::move(counts_of_ir), result.is_machine_code = false;
}

Value Machine::report_launch(u32 serial) const {
  const LaunchRecord& launch = launches.at(serial);
  return list(launch.kernel, launch.is_second_level ? kSecondLevel : int(launch.trial),
              launch.number, Value::list_of(launch.grid), Value::list_of(launch.block),
              launch.resident_blocks, launch.call_site);
}

Value Machine::report_buffer(u32 label) const {
  const BufferRecord& buffer = buffers.at(label);
  const auto& by = buffer.allocated_by;
  return list(buffer.name, buffer.is_variable, buffer.size, buffer.row_bytes, buffer.pitch,
              buffer.call_site, buffer.freed_at,
              by ? list(report_launch(by->launch), by->site) : Value());
}

Value Machine::report(Finding finding) const {
  if (classify) classify(finding);
  Value events = Value::list(), spot, buffer;
  for (const auto& [role, at] : finding.events)
    events.append(list(role, report_launch(at.launch), at.site, at.block, at.thread));
  if (const auto& at = finding.spot) {
    spot = list(at->space, at->label, at->offset, at->extent);
    if (at->space == Space::kGlobal) buffer = report_buffer(at->label);
  }
  return list(finding.kind, finding.cause, events, spot, buffer, finding.amount);
}

Value Machine::report(const LaunchResult& result) const {
  Value stops = Value::list();
  for (const auto& stop : result.stops)
    stops.append(stop ? list(report(stop->finding), stop->printed) : Value());
  return stops;
}

Value Machine::report_counts(const LaunchResult& result, int wave_size) {
  Value sites = Value::list();
  for (const Counts& c : result.counts) {
    Value row = list(c.instructions, c.instructions * wave_size - c.lanes, c.matrix, c.global_bytes,
                     c.transactions, c.excess_transactions, c.bank_conflicts);
    if (result.is_machine_code) row.append(c.instructions);
    sites.append(std::move(row));
  }
  return sites;
}

}  // namespace pk
