#include "schedule/wave.h"

#include <algorithm>

#include "memory/scoreboard.h"
#include "schedule/run.h"

namespace pk {
namespace {

template <class T>
void copy_as(const Registers& to, u32 d, const Registers& from, u32 s, Mask lanes) {
  if (lanes == ~Mask{0})
    std::memcpy(to.value<T>(d), from.value<T>(s), kLanes * sizeof(T));
  else
    blend(to.value<T>(d), from.value<T>(s), lanes);
  const Mask undefined = from.undefined[s] & lanes;
  to.undefined[d] = (to.undefined[d] & ~lanes) | undefined;
  if (!undefined) return;
  blend(to.shadow<T>(d), from.shadow<T>(s), undefined);
  blend(to.origin(d), from.origin(s), undefined);
}

void set_lane(const Registers& registers, u32 reg, int lane, u64 value) {
  if (registers.wide[reg])
    registers.value<u64>(reg)[lane] = value;
  else
    registers.value(reg)[lane] = u32(value);
}

void set_undefined(const Registers& registers, u32 reg, u64 bits) {
  registers.undefined[reg] = ~Mask{0};
  std::fill_n(registers.origin(reg), kLanes, 0);
  std::fill_n(registers.value(reg), kLanes << registers.wide[reg], 0);
  if (registers.wide[reg])
    std::fill_n(registers.shadow<u64>(reg), kLanes, bits);
  else
    std::fill_n(registers.shadow(reg), kLanes, u32(bits));
}

std::size_t index_of(const Wave& wave, const Frame& frame) {
  return &frame.function - wave.run.program.functions.data();
}

u32 cited_in(const Wave& wave, const Frame& frame, u32 site) {
  return wave.run.program.user_sites[site] || !frame.caller ? site : frame.user_site;
}

}  // namespace

void copy_register(const Registers& to, u32 d, const Registers& from, u32 s, Mask lanes) {
  to.wide[d] ? copy_as<u64>(to, d, from, s, lanes) : copy_as<u32>(to, d, from, s, lanes);
}

Frame::Frame(Wave& wave, const Function& function)
    : function(function), storage(3 * function.wide.size()), undefined(function.wide.size()) {
  const std::size_t slots = function.wide.size();
  Slot* const values = storage.get();
  registers = {values, values + slots, values + 2 * slots, undefined.data(), function.wide.data()};
  for (const Constant& constant : function.constants) fill(wave, constant);
}

void Frame::fill(Wave& wave, const Constant& constant) {
  u64 value = constant.values[0];
  if (constant.kind == Constant::kUndefined) return set_undefined(registers, constant.reg, value);
  if (constant.kind == Constant::kUniform) value = wave.run.launch.uniforms[value];
  if (constant.kind == Constant::kStackSlot) {
    const u32 base = local_base(u32(wave.stack.size() + 1));
    wave.stack.push_back(
        std::make_unique<Region>(Space::kPrivate, value, base, constant.values[1]));
    stack_slots.push_back(wave.stack.back().get());
    value = base;
  }
  for (int lane = 0; lane < wave.width; ++lane)
    set_lane(registers, constant.reg, lane,
             constant.kind == Constant::kPerLane ? constant.values[lane] : value);
}

void Frame::give_results(Mask lanes) const {
  for (std::size_t n = 0; n < call->outs.size(); ++n)
    copy_register(caller->registers, call->outs[n], registers, function.results[n], lanes);
}

Wave::Wave(Run& run, Block& block, u32 index)
    : width(run.launch.wave_size),
      lockstep(run.program.lockstep),
      run(run),
      block(block),
      index(index),
      idle_frames(run.program.functions.size()) {
  const auto& shape = run.launch.block;
  launched = first_lanes(std::min<int>(width, run.launch.threads() - index * width));
  if (run.program.sets_exec) {
    launched = first_lanes(width);
    stack.push_back(std::make_unique<Region>(Space::kPrivate, 0, 0, run.program.scratch_bytes));
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    const u32 thread = index * width + lane;
    thread_ids[0].lanes[lane] = thread % shape[0];
    thread_ids[1].lanes[lane] = thread / shape[0] % shape[1];
    thread_ids[2].lanes[lane] = thread / shape[0] / shape[1];
  }
}

Wave::~Wave() = default;

void Wave::start() {
  in_flight.clear();
  if (scoreboard) scoreboard->clear();
  if (!frames.empty() || !parked.empty()) {  // the wave was stopped
    frames.clear();
    parked.clear();
    for (auto& idle : idle_frames) idle.clear();
    for (const auto& each : all_frames) idle_frames[index_of(*this, *each)].push_back(each.get());
  }
  live = launched;
  since_write = 0, overruns = 0;
  if (run.program.sets_exec) stack[0]->forget(), stack[0]->stamps.was_read = false;
  run.synchronisation.start(orders, block.orders, index);
  status = kReady;
  absent = 0;
  spin = {};
  spin.budget = kSliceBudget;
  enter(0, launched);
  pause();
}

Frame& Wave::enter(u32 function, Mask lanes) {
  std::vector<Frame*>& idle = idle_frames[function];
  if (idle.empty()) {
    all_frames.push_back(std::make_unique<Frame>(*this, run.program.functions[function]));
    idle.push_back(all_frames.back().get());
  }
  Frame& frame = *idle.back();
  idle.pop_back();
  frame.caller = frames.empty() ? nullptr : frames.back();
  frame.depth = u32(frames.size());
  frame.caller_active = 0;
  frames.push_back(&frame);
  frame.pending.clear();
  frame.serial = ++calls;
  frame.entered = active = lanes;
  for (Region* slot : frame.stack_slots) slot->forget(), slot->stamps.was_read = false;
  for (u32 reg : frame.function.read_across) set_undefined(frame.registers, reg, ~u64{0});
  registers = frame.registers;
  pc = frame.function.code.data();
  return frame;
}

Frame& Wave::join(Frame& frame, Mask lanes) {
  frames.push_back(&frame);
  frame.entered |= active = lanes;
  for (Region* slot : frame.stack_slots)
    each_lane(lanes, [&](int lane) { slot->forget(lane * slot->size, slot->size); });
  registers = frame.registers;
  pc = frame.function.code.data();
  return frame;
}

void Wave::leave(bool keeps_frame) {
  if (!keeps_frame) idle_frames[index_of(*this, frame())].push_back(frames.back());
  frames.pop_back();
  if (!frames.empty()) registers = frame().registers;
}

void Wave::end() {
  status = kDone;
  in_flight.wait(InFlight::kVmem, 0, block.barriers);  // as `s_endpgm` does
  pause();
}

u32 Wave::cited(u32 site) const { return cited_in(*this, frame(), site); }

Place Wave::place(const Parked& lanes, int lane) const {
  return {run.launch.serial, cited_in(*this, *lanes.frame, lanes.instr().site),
          block.orders[kStrict].id, index * width + lane};
}

Place Wave::place(const Instr& instr, int lane) const {
  return {run.launch.serial, cited(instr.site), block.orders[kStrict].id, index * width + lane};
}

void Wave::report_undefined(const Instr& instr, u32 reg, Mask lanes, const char* role) {
  each_lane(registers.undefined[reg] & lanes, [&](int lane) {
    run.report_undefined(registers.origin(reg)[lane], {role, place(instr, lane)});
  });
}

Block::Block(Run& run) : named(run.program.lockstep ? 0 : kNamedBarriers) {
  for (u32 label = 0; label < run.launch.lds_sizes.size(); ++label)
    lds.push_back(std::make_unique<Region>(Space::kLds, label,
                                           run.program.sets_exec ? 0 : local_base(label + 1),
                                           run.launch.lds_sizes[label]));
  for (const auto& array : lds)
    array->stamps.drops_reads = run.worker && !run.worker->team.records_reads(*array);
  for (u32 wave = 0; wave * run.launch.wave_size < run.launch.threads(); ++wave)
    waves.push_back(std::make_unique<Wave>(run, *this, wave));
  for (const auto& wave : waves)
    for (int order = 0; order < kOrders; ++order)
      orders[order].waves.push_back(&wave->orders[order]);
}

Epochs Block::barrier_epochs() const {
  Epochs all;
  for (int order = 0; order < kOrders; ++order) all[order] = orders[order].barrier;
  return all;
}

void Block::start(Run& run, u32 id) {
  const auto& grid = run.launch.grid;
  index = {id % grid[0], id / grid[0] % grid[1], id / grid[0] / grid[1]};
  run.synchronisation.start(orders, id);
  barriers = 0;
  is_suspect = run.pass == Pass::kJudge && run.inquiry.suspect_blocks.count(id);
  async.clear();
  if (!histories.empty()) histories = {};
  for (const auto& array : lds) array->forget(), array->stamps.was_read = false;
  if (const i64 reserved = run.program.reserved_lds; reserved >= 0)
    lds[reserved]->define(0, lds[reserved]->size);
  for (NamedBarrier& barrier : named)
    if (barrier.arrived) barrier = {};
  for (const auto& wave : waves) wave->start();
}

}  // namespace pk
