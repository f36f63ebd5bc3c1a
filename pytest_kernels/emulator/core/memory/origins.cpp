#include "memory/origins.h"

namespace pk {

u32 Origins::record(const Origin& origin) {
  // A correct kernel may load any number of undefined values. To bound memory, those past this
  // count share one origin for each site.
  constexpr u32 kExactOrigins = 1 << 16;
  const u32 id = size();
  if (id < kExactOrigins) return all.push_back(origin), id;
  const Site site{origin.place.launch, origin.place.site, origin.role,
                  origin.spot ? origin.spot->label : 0, origin.parent};
  if (site != last_shared.first) {
    const auto [entry, is_new] = by_site.try_emplace(site, id);
    if (is_new) all.emplace_back(origin).place.thread = kAnyThread;
    last_shared = *entry;
  }
  return last_shared.second;
}

void Origins::truncate(u32 count) {
  all.resize(count);
  by_site.clear();
  last_shared = {};
}

void Origins::trace(u32 origin, Finding& finding) const {
  for (; origin; origin = all[origin].parent) {
    finding.events.insert(finding.events.begin(), {all[origin].role, all[origin].place});
    finding.spot = all[origin].spot;
  }
}

}  // namespace pk
