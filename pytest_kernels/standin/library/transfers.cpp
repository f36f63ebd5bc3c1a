#include "transfers.h"

#include "call_sites.h"
#include "capture.h"
#include "error.h"
#include "host_memory.h"
#include "notifications.h"
#include "supervisor.h"
#include "watch/flags.h"

namespace pk::standin {
namespace {

// A transfer ends before the stream's next work starts, so its writes publish all before them.
constexpr u8 kTransferWrite = PageAccess::kWrites | PageAccess::kFenced;

template <class F> void each_row(const Extent& extent, F f) {
  for (u64 slice = 0; slice < extent.depth; ++slice)
    for (u64 row = 0; row < extent.height; ++row) f(row, slice);
}

// Checks the access of a piece of work to one end of a transfer, and adds it to the history.
void add_access(const std::shared_ptr<const Actor>& actor, const Allocation* allocation,
                const Rows& rows, const Extent& extent, u8 kind) {
  if (!allocation) return;
  PageAccess access{actor, allocation->label, 0, kind, 0, {}};
  const auto finish_page = [&] {
    if (access.bytes.is_empty()) return;
    check_races(access, actor->before);
    if (allocation->is_on_host() && is_flag(access))
      save_old_bytes(access.page, access.bytes, actor->timeline, actor->tick);
    record({actor, access.label, 0, kind, access.page, std::exchange(access.bytes, {})});
  };
  each_row(extent, [&](u64 row, u64 slice) {
    each_page(rows.at(row, slice), extent.width, [&](u64 page, u32 start, u32 end) {
      if (page != access.page) finish_page();
      access.page = page;
      access.bytes.add(start, end);
    });
  });
  finish_page();
}

// A test's tensor may have padding between its rows, which nothing may write.
void check_padding(const Allocation* target, const Rows& rows, const Extent& extent,
                   const char* what, u32 call_site) {
  if (!target || target->region->row_bytes == target->region->pitch) return;
  const u64 row_bytes = target->region->row_bytes, pitch = target->region->pitch;
  each_row(extent, [&](u64 row, u64 slice) {
    const u64 offset = rows.at(row, slice) - target->address, column = offset % pitch;
    if (column + extent.width <= row_bytes) return;
    ask("bad_access", "out-of-bounds", list("write", what, call_site),
        machine().report_buffer(target->label), offset - column + std::max(column, row_bytes), 0);
    throw Error::kInvalidValue;
  });
}

// The machine's buffer, if that and not the host's memory holds the allocation's contents.
Region* on_device(const Allocation* allocation) {
  return allocation && !allocation->is_on_host() ? allocation->region.get() : nullptr;
}

void copy_row(const Allocation* target, u64 to, const Allocation* source, u64 from, u64 count,
              u32 call_site) {
  Region *const written = on_device(target), *read = on_device(source);
  if (written && source && source->kind == Allocation::kManaged) {
    load_from_host(*source, from - source->address, count);
    read = source->region.get();
  }
  if (written && read) return written->copy(to - written->base, *read, from - read->base, count);
  if (read) return store_to_host(to, *read, from - read->base, count, call_site);
  if (written) {
    read_host(&written->data[to - written->base], from, count);
    return written->define(to - written->base, count);
  }
  std::vector<u8> bytes(count);
  read_host(bytes.data(), from, count);
  write_host(to, bytes.data(), count);
}

// Runs the body of queued work, which has no caller to return the error of a waived finding to.
template <class F> bool run_unless_waived(F body) {
  try {
    body();
  } catch (Error) {
  }
  return true;
}

// The start or the end of a stream-ordered allocation's life. It counts as a write of every byte.
class LifetimeMark : public Work {
 public:
  LifetimeMark(Actor::What what, Allocation& allocation) : what(what), allocation(allocation) {
    call_site = standin::call_site();
  }

  bool run(Stream& stream) override {
    const Rows rows(reinterpret_cast<void*>(allocation.address));
    return run_unless_waived([&] {
      locate(allocation.address, 0, "free", "free", call_site);
      add_access(stream.next_actor(what, call_site), &allocation, rows, {allocation.size},
                 PageAccess::kWrites);
      if (what == Actor::kFree) release(allocation, call_site);
    });
  }

 private:
  Actor::What what;
  Allocation& allocation;
};

// Like a kernel's poll, it is ordered after the signal that it reads, and races with nothing.
class ValueWait : public Work {
 public:
  ValueWait(u64 address, u32 size, std::function<bool(u64)> test)
      : address(address), size(size), test(std::move(test)) {
    call_site = standin::call_site();
  }

  bool run(Stream& stream) override {
    bool passes = true;
    run_unless_waived([&] {
      const Region* const region = on_device(locate(address, size, "read", "wait", call_site));
      u64 value = 0;
      if (region)
        std::memcpy(&value, &region->data[address - region->base], size);
      else
        read_host(&value, address, size);
      passes = test(value);
    });
    if (passes)
      each_page(address, size, [&](u64 page, u32 start, u32 end) {
        acquire({nullptr, 0, 0, PageAccess::kPolls, page, {start, end}}, stream.clock);
      });
    return passes;
  }

  void give_up() override { ask("endless_wait", call_site); }

 private:
  u64 address;
  u32 size;
  std::function<bool(u64)> test;
};

}  // namespace

Allocation* locate(u64 address, u64 count, const char* role, const char* what, u32 call_site) {
  Allocation* allocation = allocation_at(address);
  const bool is_pageable = standin::is_pageable(address);
  if (is_pageable && is_mapped(address) && is_mapped(address + count - 1)) return nullptr;
  if (const auto region = allocation ? nullptr : machine().device.owner(address);
      region && region->is_heap)
    not_emulated("a copy or fill of memory from device-side `malloc`");
  if (!allocation && !is_pageable) allocation = allocation_near(address);
  const u64 offset = allocation ? address - allocation->address : address;
  const bool is_inside =
      allocation && offset <= allocation->size && count <= allocation->size - offset;
  if (is_inside && !allocation->is_freed()) {
    if (role[0] != 'w' || !allocation->region->read_only ||
        allocation->kind == Allocation::kVariable)
      return allocation;
  } else if (allocation && allocation->kind == Allocation::kRegistered) {
    return nullptr;  // the rest is pageable
  }
  const char* const kind = allocation && allocation->is_freed() ? "use-after-free"
                           : is_inside                          ? "input-modified"
                                                                : "out-of-bounds";
  ask("bad_access", kind, list(role, what, call_site),
      allocation ? machine().report_buffer(allocation->label) : Value(), i64(offset), count);
  throw Error::kInvalidValue;
}

Copy::Copy(Rows to, Rows from, Extent extent) : to(to), from(from), extent(extent) {
  call_site = standin::call_site();
}

bool Copy::run(Stream& stream) {
  return !extent.bytes() || run_unless_waived([&] {
    const Allocation* source = locate(from.address, from.span(extent), "read", "copy", call_site);
    const Allocation* target = locate(to.address, to.span(extent), "write", "copy", call_site);
    check_padding(target, to, extent, "copy", call_site);
    const auto actor = stream.next_actor(Actor::kCopy, call_site);
    // Ends that overlap race with each other, unless they are the same.
    const bool is_in_place = to.address == from.address && to.pitch == from.pitch;
    if (!is_in_place) add_access(actor, source, from, extent, 0);
    add_access(actor, target, to, extent, kTransferWrite);
    each_row(extent, [&](u64 row, u64 slice) {
      copy_row(target, to.at(row, slice), source, from.at(row, slice), extent.width, call_site);
    });
    notify_copied(target, source, extent.bytes());
  });
}

Fill::Fill(Rows to, Extent extent, std::string pattern)
    : to(to), extent(extent), pattern(std::move(pattern)) {
  call_site = standin::call_site();
}

bool Fill::run(Stream& stream) {
  return !extent.bytes() || run_unless_waived([&] {
    const Allocation* target = locate(to.address, to.span(extent), "write", "fill", call_site);
    check_padding(target, to, extent, "fill", call_site);
    add_access(stream.next_actor(Actor::kFill, call_site), target, to, extent, kTransferWrite);
    constexpr u64 kChunkBytes = 1 << 16;
    std::string chunk = pattern;
    while (chunk.size() < std::min(extent.width, kChunkBytes)) chunk += chunk;
    each_row(extent, [&](u64 row, u64 slice) {
      for (u64 done = 0; done < extent.width; done += chunk.size())
        copy_row(target, to.at(row, slice) + done, nullptr, reinterpret_cast<u64>(chunk.data()),
                 std::min<u64>(chunk.size(), extent.width - done), call_site);
    });
    if (Region* region = on_device(target); region && extent.width == region->size)
      region->define(0, region->size);
  });
}

std::shared_ptr<Completion> copy(Stream& stream, Rows to, Rows from, Extent extent) {
  if (!extent.bytes()) return enqueue(stream, nullptr);
  require(to.address && from.address);
  auto work = std::make_unique<Copy>(to, from, extent);
  const bool reads_pageable =
      !locate(from.address, from.span(extent), "read", "copy", work->call_site);
  const bool writes_pageable =
      !locate(to.address, to.span(extent), "write", "copy", work->call_site);
  if (reads_pageable && !writes_pageable && !is_ready(stream)) {
    work->staged.resize(from.span(extent));
    read_host(work->staged.data(), from.address, work->staged.size());
    work->from.address = reinterpret_cast<u64>(work->staged.data());
  }
  const auto completion = enqueue(stream, std::move(work));
  if (writes_pageable) synchronize({completion});
  return completion;
}

std::shared_ptr<Completion> fill(Stream& stream, Rows to, Extent extent, std::string pattern) {
  if (!extent.bytes()) return enqueue(stream, nullptr);
  require(to.address);
  auto work = std::make_unique<Fill>(to, extent, std::move(pattern));
  if (!locate(to.address, to.span(extent), "write", "fill", work->call_site)) {
    ask("bad_access", "bad-pointer", list("write", "fill", work->call_site), Value(), to.address,
        extent.bytes());
    throw Error::kInvalidValue;
  }
  return enqueue(stream, std::move(work));
}

void wait_for_value(Stream& stream, u64 address, u32 size, std::function<bool(u64)> test) {
  require(address && locate(address, size, "read", "wait", call_site()));
  enqueue(stream, std::make_unique<ValueWait>(address, size, std::move(test)));
}

Allocation& allocation_to_free(const void* pointer) {
  Allocation* const allocation = allocation_at(reinterpret_cast<u64>(pointer));
  require(allocation && allocation->address == reinterpret_cast<u64>(pointer));
  require(allocation->kind != Allocation::kVariable && allocation->kind != Allocation::kRegistered);
  if (allocation->is_freed()) locate(allocation->address, 0, "free", "free", call_site());
  return *allocation;
}

void free_now(Allocation& allocation) {
  refuse_unsafe_call();
  const int owner = allocation.device;
  synchronize(unfinished(owner));
  // The free does not wait for other devices, so it must not touch what they may still be using.
  for (int device = 0; device < settings().devices; ++device)
    if (device != owner && !unfinished(device).empty())
      return synchronize(
          {enqueue(null_stream(owner), std::make_unique<LifetimeMark>(Actor::kFree, allocation))});
  // Another thread may have freed it during the wait.
  locate(allocation.address, 0, "free", "free", call_site());
  release(allocation, call_site());
}

std::unique_ptr<Work> lifetime_mark(Actor::What what, Allocation& allocation) {
  return std::make_unique<LifetimeMark>(what, allocation);
}

void allocate_in_order(Stream& stream, Allocation& allocation) {
  enqueue(stream, std::make_unique<LifetimeMark>(Actor::kAllocation, allocation));
}

void free_in_order(Stream& stream, Allocation& allocation) {
  if (stream.capture) return capture_node(stream, FreeNode{&allocation});
  enqueue(stream, std::make_unique<LifetimeMark>(Actor::kFree, allocation));
}

}  // namespace pk::standin
