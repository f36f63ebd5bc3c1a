#include "memory/memory.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace pk {

Region::Region(Space space, u32 label, u64 base, u64 size)
    : space(space),
      label(label),
      base(base),
      size(size),
      stored(space == Space::kPrivate ? size * kLanes : size),
      row_bytes(size),
      pitch(size),
      data(stored),
      state(stored) {}

void Region::set_undefined(u64 offset, u32 origin) {
  if (all_defined) std::memset(state.get(), kDefined, stored);
  all_defined = false;
  state[offset] = kUndefined;
  origins.ensure(stored)[offset] = origin;
}

void Region::forget() { std::memset(state.get(), kUnwritten, stored); }

void Region::write(u64 offset, const u8* bytes, u64 count) {
  if (count > size || offset > size - count) throw std::out_of_range("write past a buffer's end");
  if (!count) return;
  preserve(offset, count);
  std::memcpy(&data[offset], bytes, count);
  if (!all_defined) std::memset(&state[offset], kDefined, count);
}

void Region::preserve_page(u64 index) {
  preserved.ensure(size / kPage + 1)[index] = true;
  const u64 from = index * kPage, to = std::min(size, from + kPage);
  Page& page = pages.emplace_back(Page{from, {}, {}, {}});
  const auto is_unwritten = [](u8 byte) { return byte == kUnwritten; };
  if (!all_defined && std::all_of(&state[from], &state[to], is_unwritten)) return;
  page.data.assign(&data[from], &data[to]);
  if (!all_defined) page.state.assign(&state[from], &state[to]);
  if (origins) page.origins.assign(&origins[from], &origins[to]);
}

void Region::roll_back() {
  for (const Page& page : pages) {
    const u64 count = std::min(kPage, size - page.offset);
    std::memset(&data[page.offset], 0, count);
    if (!all_defined)
      std::memset(&state[page.offset], page.data.empty() ? kUnwritten : kDefined, count);
    std::copy(page.data.begin(), page.data.end(), &data[page.offset]);
    std::copy(page.state.begin(), page.state.end(), &state[page.offset]);
    if (origins) std::copy(page.origins.begin(), page.origins.end(), &origins[page.offset]);
  }
  stamps = {};
}

void Region::commit() {
  pages = {};
  preserved = {};
  stamps = {};
}

std::shared_ptr<Region> Device::allocate(u64 rows, u64 row_bytes, u64 pitch) {
  if (row_bytes > pitch || (rows && pitch > kMaxBufferBytes / rows)) throw std::bad_alloc();
  auto buffer = std::make_shared<Region>(Space::kGlobal, ++labels, 0, rows * pitch);
  buffer->base = addresses.reserve(buffer->size);
  buffer->row_bytes = row_bytes;
  buffer->pitch = pitch;
  index_by_base[buffer->base] = buffers.size();
  return buffers.emplace_back(buffer);
}

void Device::free(const Region& buffer) {
  const auto entry = index_by_base.find(buffer.base);
  if (entry == index_by_base.end() || buffers[entry->second].get() != &buffer) return;
  const std::size_t index = entry->second;
  addresses.release(buffer.base);
  last_found.fill(nullptr);
  index_by_base[buffers.back()->base] = index;
  index_by_base.erase(buffer.base);
  std::swap(buffers[index], buffers.back());
  buffers.pop_back();
}

Region* Device::search(u64 address) const {
  const u64 base = addresses.owner(address);
  Region* buffer = base ? buffers[index_by_base.at(base)].get() : nullptr;
  return buffer && hides_writable && !buffer->read_only ? nullptr : buffer;
}

u32 Device::record(const Origin& origin) {
  // A correct kernel may load any number of undefined values. To bound memory, those past this
  // count share one origin for each site.
  constexpr std::size_t kExactOrigins = 1 << 16;
  const u32 id = u32(origins.size());
  if (id < kExactOrigins) return origins.push_back(origin), id;
  const auto [entry, is_new] =
      origin_by_site.try_emplace({origin.place.launch, origin.place.site, origin.role,
                                  origin.spot ? origin.spot->label : 0, origin.parent},
                                 id);
  if (is_new) origins.emplace_back(origin).place.thread = kAnyThread;
  return entry->second;
}

void Device::truncate_origins(std::size_t count) {
  origins.resize(count);
  origin_by_site.clear();
}

void Device::apply_marks() {
  for (const Mark& mark : std::exchange(marks, {}))
    mark.buffer->set_undefined(mark.offset, mark.origin);
}

void Device::trace(u32 origin, Finding& finding) const {
  for (; origin; origin = origins[origin].parent) {
    finding.events.insert(finding.events.begin(), {origins[origin].role, origins[origin].place});
    finding.spot = origins[origin].spot;
  }
}

}  // namespace pk
