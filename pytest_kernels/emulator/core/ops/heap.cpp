// Device-side `malloc` and `free`.
#include "ops/access_races.h"

namespace pk {
namespace {

// `imm` says whether the heap grows.
void allocate(Wave& wave, const Instr& instr) {
  Run& run = wave.run;
  run.require_order();
  wave.require_defined(instr, instr.a, wave.active & wave.exec, "size");
  each_lane(wave.active & wave.exec, [&](int lane) {
    const u64 size = wave.registers.value<u64>(instr.a)[lane];
    const u64 address =
        run.launch.heap->allocate(run.device, wave.place(instr, lane), size, instr.imm);
    wave.registers.value<u64>(instr.d)[lane] = address;
    run.progress += address != 0;
  });
  wave.registers.undefined[instr.d] &= ~wave.active;
}

// Flags the cells of which some access may come after the free.
void filter_free(Wave& wave, int lane, const Region& buffer) {
  Run& run = wave.run;
  const u64 cells = (buffer.size >> cell_shift(run, buffer)) + 1;
  for (const Stamps::Cells* stamps : {&buffer.stamps.write, &buffer.stamps.read}) {
    std::pair<Epoch, Span> ordered;
    for (u64 cell = 0; stamps->epochs && cell < cells; ++cell) {
      const Epoch epoch = stamps->epochs[cell];
      const Span span = wave.lockstep ? kWholeSpan : stamps->spans[cell];
      if (!epoch || std::pair(epoch, span) == ordered) continue;
      if (run.synchronisation[kStrict].is_after(wave.orders[kStrict], lane, epoch,
                                                kSpanLanes[span]))
        ordered = {epoch, span};
      else
        run.inquiry.suspects[buffer.base].ensure(cells)[cell] = true;
    }
  }
}

// Atomics are left out, because a reference count's last update need not follow the others.
void judge_free(Wave& wave, int lane, const Region& buffer, const Place& place) {
  Run& run = wave.run;
  const u8* const suspects = suspects_to_judge(wave, buffer);
  for (u64 at = 0; suspects && at < buffer.size; ++at) {
    if (!suspects[at >> cell_shift(run, buffer)]) continue;
    const auto entry = run.histories.find(buffer.base + at);
    if (entry == run.histories.end()) continue;
    for (const auto* touches : {&entry->second.writes, &entry->second.reads}) {
      for (const Touch& touch : *touches) {
        if (!touch.is_plain() ||
            run.synchronisation[kStrict].is_after(wave.orders[kStrict], lane, touch.epochs[kStrict],
                                                  touch.lanes))
          continue;
        const Event access{touch.kind == Touch::kRead ? "read" : "write", touch.place};
        run.report({"race", "unordered", {access, {"free", place}}, buffer.spot(at)});
      }
    }
  }
}

// To work in other streams, a free is a write of every byte.
void notify_of_free(const Wave& wave, Region& buffer, const Place& place) {
  const u64 offset = 0;
  const u32 size = u32(std::min<u64>(buffer.size, ~0u));
  wave.run.observer->access(
      {buffer, &offset, lane_bit(0), size, place.site, false, true, false, false, false, false});
}

void free_at(Wave& wave, int lane, u64 address, const Place& place) {
  Run& run = wave.run;
  auto* const found = run.launch.heap->heap.find(address);
  if (!found || found->first != address) {
    const auto [region, base] = find_region<Space::kGlobal>(wave, address);
    const Spot spot = region ? Spot{region->space, region->label, i64(address - base), region->size}
                             : Spot{Space::kNowhere, 0, i64(address), 0};
    return run.report({"bad-pointer", "free", {{"free", place}}, spot});
  }
  Heap::Entry& entry = found->second;
  if (!entry.buffer) return void(report_freed(wave, {"free", place}, address, 0));
  if (run.pass == Pass::kFilter) filter_free(wave, lane, *entry.buffer);
  judge_free(wave, lane, *entry.buffer, place);
  if (run.observer) notify_of_free(wave, *entry.buffer, place);
  run.launch.heap->free(run.device, entry, place);
  run.forget_freed_buffers();
  ++run.progress;
}

void free(Wave& wave, const Instr& instr) {
  wave.run.require_order();
  wave.require_defined(instr, instr.a, wave.active & wave.exec, "address");
  each_lane(wave.active & wave.exec, [&](int lane) {
    if (const u64 address = wave.registers.value<u64>(instr.a)[lane])
      free_at(wave, lane, address, wave.place(instr, lane));
  });
}

}  // namespace

bool report_freed(Wave& wave, const Event& use, u64 address, u32 size) {
  const auto* const found = wave.run.launch.heap->heap.find(address);
  if (!found || !found->second.freed) return false;
  const auto& [base, entry] = *found;
  const Spot spot{Space::kGlobal, entry.label, i64(address - base), entry.size};
  wave.run.report({"use-after-free", "heap", {use, {"freed", *entry.freed}}, spot, size});
  return true;
}

void add_heap_handlers(Handlers& handlers) {
  handlers.insert({{"malloc", allocate}, {"free", free}});
}

}  // namespace pk
