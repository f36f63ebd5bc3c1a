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

void Region::maintain_states() {
  if (std::exchange(all_defined, false)) std::memset(state.get(), kDefined, stored);
}

void Region::set_undefined(u64 offset, u32 origin) {
  maintain_states();
  state[offset] = kUndefined;
  origins.ensure(stored)[offset] = origin;
}

void Region::forget() { std::memset(state.get(), kUnwritten, stored); }

void Region::forget(u64 offset, u64 count) {
  maintain_states();
  std::memset(&state[offset], kUnwritten, count);
}

void Region::write(u64 offset, const u8* bytes, u64 count) {
  if (count > size || offset > size - count) throw std::out_of_range("write past a buffer's end");
  if (count) std::memcpy(&data[offset], bytes, count);
  define(offset, count);
}

void Region::define(u64 offset, u64 count) {
  all_defined |= count == size;
  if (!all_defined) std::memset(&state[offset], kDefined, count);
}

void Region::copy(u64 offset, const Region& source, u64 source_offset, u64 count) {
  std::memmove(&data[offset], &source.data[source_offset], count);
  const u8* const states = &source.state[source_offset];
  if (source.all_defined || std::all_of(states, states + count, [](u8 s) { return s == kDefined; }))
    return define(offset, count);
  maintain_states();
  std::memmove(&state[offset], states, count);
  if (source.origins)
    std::memmove(origins.ensure(stored) + offset, &source.origins[source_offset], 4 * count);
}

Region::Page Region::page(u64 index) const {
  const u64 from = index * kPage, to = std::min(size, from + kPage);
  Page page{from, {}, {}, {}};
  const auto is_unwritten = [](u8 byte) { return byte == kUnwritten; };
  if (!data || (!all_defined && std::all_of(&state[from], &state[to], is_unwritten))) return page;
  page.data.assign(&data[from], &data[to]);
  if (!all_defined) page.state.assign(&state[from], &state[to]);
  if (origins) page.origins.assign(&origins[from], &origins[to]);
  return page;
}

Region::Page Region::original_page(u64 index) const {
  if (!preserved || !preserved[index]) return page(index);
  return *std::find_if(pages.begin(), pages.end(),
                       [=](const Page& page) { return page.offset == index * kPage; });
}

void Region::restore(const Page& page) {
  if (!data) return;
  const u64 count = std::min(kPage, size - page.offset);
  if (page.data.empty() || !page.state.empty()) maintain_states();
  std::memset(&data[page.offset], 0, count);
  if (!all_defined)
    std::memset(&state[page.offset], page.data.empty() ? kUnwritten : kDefined, count);
  std::copy(page.data.begin(), page.data.end(), &data[page.offset]);
  std::copy(page.state.begin(), page.state.end(), &state[page.offset]);
  if (origins) std::copy(page.origins.begin(), page.origins.end(), &origins[page.offset]);
}

void Region::preserve_page(u64 index) {
  preserved.ensure(size / kPage + 1)[index] = true;
  pages.push_back(page(index));
}

void Region::roll_back() {
  for (const Page& page : pages) restore(page);
  stamps = {};
}

void Region::commit() {
  pages = {};
  preserved = {};
  stamps = {};
}

void Region::discard() {
  commit();
  data = {}, state = {}, origins = {};
  all_defined = false;
}

void Region::renew() {
  discard();
  data = Plane<u8>(stored), state = Plane<u8>(stored);
}

std::shared_ptr<Region> Device::allocate(u64 rows, u64 row_bytes, u64 pitch) {
  if (row_bytes > pitch || (rows && pitch > kMaxBufferBytes / rows)) throw std::bad_alloc();
  auto buffer = std::make_shared<Region>(Space::kGlobal, ++labels, 0, rows * pitch);
  buffer->base = addresses.reserve(buffer->size);
  buffer->row_bytes = row_bytes;
  buffer->pitch = pitch;
  return buffers[buffer->base] = buffer;
}

std::shared_ptr<Region> Device::adopt(u64 address, u64 size) {
  auto buffer = std::make_shared<Region>(Space::kGlobal, ++labels, address, size);
  buffer->is_adopted = true;
  addresses.adopt(address, size);
  return buffers[address] = buffer;
}

void Device::free(const Region& buffer) {
  const auto entry = buffers.find(buffer.base);
  if (entry == buffers.end() || entry->second.get() != &buffer) return;
  addresses.release(buffer.base);
  if (!touched.empty()) last_found.fill(nullptr);
  buffers.erase(entry);
}

void Device::restore(const std::shared_ptr<Region>& buffer) {
  if (buffers.try_emplace(buffer->base, buffer).second) addresses.restore(buffer->base);
}

std::shared_ptr<Region> Device::owner(u64 address) const {
  const u64 base = addresses.owner(address);
  return base ? buffers.at(base) : nullptr;
}

Region* Device::search(u64 address) {
  const u64 base = addresses.owner(address);
  if (!base) return nullptr;
  const auto& buffer = buffers.at(base);
  if (hides_writable && !buffer->read_only) return nullptr;
  if (!std::exchange(buffer->is_touched, true)) touched.push_back(buffer);
  return buffer.get();
}

void Device::commit() {
  if (!touched.empty()) last_found.fill(nullptr);
  for (const auto& buffer : touched) buffer->commit(), buffer->is_touched = false;
  touched.clear();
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
    if (mark.buffer->data) mark.buffer->set_undefined(mark.offset, mark.origin);
}

void Device::trace(u32 origin, Finding& finding) const {
  for (; origin; origin = origins[origin].parent) {
    finding.events.insert(finding.events.begin(), {origins[origin].role, origins[origin].place});
    finding.spot = origins[origin].spot;
  }
}

}  // namespace pk
