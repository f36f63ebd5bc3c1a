#include "memory/memory.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace pk {
namespace {

bool are_all(const u8* states, u64 count, State wanted) {
  return !count || (states[0] == wanted && !std::memcmp(states, states + 1, count - 1));
}

}  // namespace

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
  defined_below = 0;
  if (std::exchange(all_defined, false)) std::memset(state.get(), kDefined, stored);
}

void Region::set_undefined(u64 offset, u32 origin) {
  maintain_states();
  state[offset] = kUndefined;
  origins.ensure(stored)[offset] = origin;
}

bool Region::search_filled() {
  constexpr u64 kStep = 64;
  while (defined_below + kStep <= stored && are_all(&state[defined_below], kStep, kDefined))
    defined_below += kStep;
  while (defined_below < stored && state[defined_below] == kDefined) ++defined_below;
  return all_defined = defined_below == stored;
}

void Region::forget() {
  std::memset(state.get(), kUnwritten, stored);
  all_defined = false, defined_below = 0;
}

void Region::forget(u64 offset, u64 count) {
  maintain_states();
  std::memset(&state[offset], kUnwritten, count);
}

void Region::write(u64 offset, const u8* bytes, u64 count) {
  if (count > size || offset > size - count) throw std::out_of_range("write past a buffer's end");
  if (count > size / 2) data.expect_dense_use();
  if (count) std::memcpy(&data[offset], bytes, count);
  define(offset, count);
}

void Region::define(u64 offset, u64 count) {
  all_defined |= count == size;
  if (!all_defined) std::memset(&state[offset], kDefined, count);
}

void Region::copy(u64 offset, const Region& source, u64 source_offset, u64 count) {
  if (count > size / 2) data.expect_dense_use();
  std::memmove(&data[offset], &source.data[source_offset], count);
  const u8* const states = &source.state[source_offset];
  if (source.all_defined || are_all(states, count, kDefined)) return define(offset, count);
  maintain_states();
  std::memmove(&state[offset], states, count);
  if (source.origins)
    std::memmove(origins.ensure(stored) + offset, &source.origins[source_offset], 4 * count);
}

PageView Region::view(u64 index) const {
  const u64 offset = index * kPage, count = page_bytes(offset);
  if (!data || (!all_defined && are_all(&state[offset], count, kUnwritten)))
    return {offset, nullptr, nullptr, nullptr};
  if (all_defined || are_all(&state[offset], count, kDefined))
    return {offset, &data[offset], nullptr, nullptr};
  return {offset, &data[offset], &state[offset], origins ? &origins[offset] : nullptr};
}

Region::Page Region::copy_of(const PageView& page) const {
  const auto all = [count = page_bytes(page.offset)](const auto* first) {
    return std::vector(first, first ? first + count : first);
  };
  return {page.offset, all(page.data), all(page.state), all(page.origins)};
}

Region::Page Region::original_page(u64 index) const {
  if (!backups.has(index)) return page(index);
  return copy_of(*std::find_if(backups.begin(), backups.end(),
                               [=](const PageView& page) { return page.offset == index * kPage; }));
}

void Region::restore(const Page& page) {
  const auto first = [](const auto& all) { return all.empty() ? nullptr : all.data(); };
  restore(PageView{page.offset, first(page.data), first(page.state), first(page.origins)});
}

void Region::restore(const PageView& page) {
  if (!data) return;
  const u64 at = page.offset, count = page_bytes(at);
  if (!page.data || page.state) maintain_states();
  page.data ? std::memcpy(&data[at], page.data, count) : std::memset(&data[at], 0, count);
  if (page.state)
    std::memcpy(&state[at], page.state, count);
  else if (!all_defined)
    std::memset(&state[at], page.data ? kDefined : kUnwritten, count);
  if (origins && page.origins) std::copy_n(page.origins, count, &origins[at]);
}

void Region::forget_accesses() {
  stamps = {};
  sharing.use = Sharing::kUnused;
  sharing.claims = {};
}

void Region::roll_back() {
  for (const PageView& page : backups) restore(page);
  forget_accesses();
}

void Region::commit() {
  // Later launches need not check the states of a buffer that this one has filled.
  if (!all_defined && size && backups.size() * kPage >= size && data &&
      are_all(state.get(), size, kDefined))
    all_defined = true, state.drop_contents();
  backups.clear();
  forget_accesses();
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
  buffers.erase(entry);
}

void Device::restore(const std::shared_ptr<Region>& buffer) {
  if (buffers.try_emplace(buffer->base, buffer).second) addresses.restore(buffer->base);
}

std::shared_ptr<Region> Device::owner(u64 address) const {
  const u64 base = addresses.owner(address);
  return base ? buffers.at(base) : nullptr;
}

Region* Device::find(u64 address) {
  const u64 base = addresses.owner(address);
  if (!base) return nullptr;
  const auto& buffer = buffers.at(base);
  if (hides_writable && !buffer->read_only) return nullptr;
  if (!std::exchange(buffer->is_touched, true)) touched.push_back(buffer);
  return buffer.get();
}

void Device::commit() {
  for (const auto& buffer : touched) buffer->commit(), buffer->is_touched = false;
  touched.clear();
}

void Device::apply_marks() {
  for (const Mark& mark : std::exchange(marks, {}))
    if (mark.buffer->data) mark.buffer->set_undefined(mark.offset, mark.origin);
}

}  // namespace pk
