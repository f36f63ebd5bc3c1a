#include "watch/flags.h"

#include "host_memory.h"

namespace pk::standin {
namespace {

constexpr std::size_t kMostVersions = 64;

struct Version {
  bool is_retired() const { return tick <= timeline->retired; }

  std::shared_ptr<Timeline> timeline;
  u64 tick;
  PageBytes written;
  u32 start;
  std::vector<u8> bytes;
};

struct Versions {
  std::vector<Version> oldest_first;
  bool has_gap = false;  // one was left out, so no later one can be trusted to be the oldest
};

std::unordered_map<u64, Versions>& versions() {
  static auto& all = *new std::unordered_map<u64, Versions>;
  return all;
}

}  // namespace

bool is_flag(const PageAccess& access) {
  return access.is_signal() &&
         (access.actor->what == Actor::kKernel || access.bytes.span() <= kMostFlagBytes);
}

void acquire_flags(u64 page, bool of_transfers_too) {
  Clock clock;
  for (const PageAccess& access : accesses_to(page))
    if (is_flag(access) && (of_transfers_too || access.actor->what == Actor::kKernel))
      clock.join(access.released());
  retire(clock);
}

void save_old_bytes(u64 page, const PageBytes& bytes, const std::shared_ptr<Timeline>& timeline,
                    u64 tick) {
  if (bytes.is_empty()) return;
  auto& [saved, has_gap] = versions()[page];
  saved.erase(std::remove_if(saved.begin(), saved.end(), std::mem_fn(&Version::is_retired)),
              saved.end());
  if ((has_gap |= saved.size() == kMostVersions)) return;
  Version& version =
      saved.emplace_back(Version{timeline, tick, {}, bytes.first(), std::vector<u8>(bytes.span())});
  version.written.add(bytes);
  read_host(version.bytes.data(), page * kPageBytes + version.start, version.bytes.size());
}

std::optional<u64> old_value(u64 address, u64 count) {
  const auto entry = versions().find(address / kPageBytes);
  const u32 start = address % kPageBytes;
  if (entry == versions().end() || start + count > kPageBytes) return {};
  u8 value[kMostFlagBytes] = {};
  read_host(value, address, count);
  bool is_known = false;
  const auto& saved = entry->second.oldest_first;
  for (auto version = saved.rbegin(); version != saved.rend(); ++version)
    for (u32 at = start; at < start + count && !version->is_retired(); ++at)
      if (version->written.first_shared({at, at + 1}) >= 0)
        value[at - start] = version->bytes[at - version->start], is_known = true;
  return is_known ? std::optional(read_as<u64>(value)) : std::nullopt;
}

void forget_old_bytes(u64 page, const PageBytes& bytes) {
  const auto entry = versions().find(page);
  if (entry == versions().end()) return;
  for (Version& version : entry->second.oldest_first) version.written.remove(bytes);
}

void forget_old_bytes(u64 page) { versions().erase(page); }

}  // namespace pk::standin
