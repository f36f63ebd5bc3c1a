#include "memory/backups.h"

#include <algorithm>
#include <thread>

#include "memory/memory.h"

namespace pk {

u8* Backups::reserve(u64 bytes) {
  constexpr u64 kLargestChunk = 32 << 20;
  if (chunk_used + bytes > chunk_size) {
    chunks.emplace_back(std::clamp(4 * chunk_size, bytes, kLargestChunk)).expect_dense_use();
    chunk_size = std::clamp(4 * chunk_size, bytes, kLargestChunk), chunk_used = 0;
  }
  return &chunks.back()[std::exchange(chunk_used, chunk_used + bytes)];
}

void Backups::save_new(Region& region, u64 page) {
  const u64 all_pages = region.size / Region::kPage + 1;
  if (!is_open.load(std::memory_order_acquire)) {
    const std::lock_guard lock(mutex);
    statuses.ensure(all_pages);
    is_open.store(true, std::memory_order_release);
  }
  for (Status seen = kUnsaved; !statuses[page].compare_exchange_strong(seen, kBeingSaved);
       seen = kUnsaved) {
    if (seen == kSaved) return;
    std::this_thread::yield();
  }

  const PageView now = region.view(page);
  const u64 count = region.page_bytes(now.offset), padded = (count + 3) & ~u64{3};
  PageView saved{now.offset, nullptr, nullptr, nullptr};
  u8 *data, *state, *origins;
  try {
    const std::lock_guard lock(mutex);
    saved.data = data = now.data ? reserve(padded) : nullptr;
    saved.state = state = now.state ? reserve(padded) : nullptr;
    origins = now.origins ? reserve(count * sizeof(u32)) : nullptr;
    saved.origins = reinterpret_cast<u32*>(origins);
    pages.push_back(saved);
    // A launch that has written this much of a large buffer is likely to write the rest.
    if (pages.size() == all_pages / 64 + 64) region.expect_dense_use();
  } catch (const std::bad_alloc&) {
    statuses[page] = kUnsaved;
    throw;
  }
  if (data) std::memcpy(data, now.data, count);
  if (state) std::memcpy(state, now.state, count);
  if (origins) std::memcpy(origins, now.origins, count * sizeof(u32));
  statuses[page].store(kSaved, std::memory_order_release);
}

void Backups::clear() {
  if (!is_open.exchange(false)) return;
  pages = {}, statuses = {};
  chunks.clear();
  chunk_size = chunk_used = 0;
}

}  // namespace pk
