#include "memory/backups.h"

#include <thread>

#include "memory/memory.h"

namespace pk {

// A page that the launch has not yet written needs no plane that the region does not need now.
void Backups::open(const Region& region) {
  const std::lock_guard lock(mutex);
  if (is_open) return;
  statuses.ensure(region.size / Region::kPage + 1);
  pages.ensure(region.size / Region::kPage + 1);
  data.ensure(region.size);
  if (!region.all_defined) state.ensure(region.size);
  if (region.origins) origins.ensure(region.size);
  is_open.store(true, std::memory_order_release);
}

void Backups::save_new(Region& region, u64 page) {
  if (!is_open.load(std::memory_order_acquire)) open(region);
  if (Status seen = kUnsaved; !statuses[page].compare_exchange_strong(seen, kBeingSaved)) {
    while (!has(page)) std::this_thread::yield();
    return;
  }
  const u64 nth = count++;
  // A launch that has written this much of a large buffer is likely to write the rest.
  if (nth == region.size / Region::kPage / 64 + 64)
    region.expect_dense_use(), data.expect_dense_use();
  const PageView now = region.view(page);
  const auto copy = [&](auto* from, const auto& to) -> decltype(from) {
    if (!from || !to) return nullptr;
    return std::copy_n(from, region.page_bytes(now.offset), &to[now.offset]), &to[now.offset];
  };
  pages[nth] = {now.offset, copy(now.data, data), copy(now.state, state),
                copy(now.origins, origins)};
  statuses[page].store(kSaved, std::memory_order_release);
}

void Backups::clear() {
  is_open = false, count = 0;
  statuses = {}, pages = {}, data = {}, state = {}, origins = {};
}

}  // namespace pk
