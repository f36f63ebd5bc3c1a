// Where undefined values came from. Registers and memory hold indices into this list.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "findings.h"

namespace pk {

// The `thread` of an origin that is shared by all the threads at its site.
constexpr u32 kAnyThread = ~0u;

class Origins {
 public:
  const Origin& operator[](u32 id) const { return all[id]; }
  u32 size() const { return u32(all.size()); }
  bool is_noted(u32 id) const { return id < all.size() && all[id].role == kNoted; }

  u32 record(const Origin& origin);
  void truncate(u32 count);
  // Adds the events that led to an undefined value, and its spot, to `finding`.
  void trace(u32 origin, Finding& finding) const;

 private:
  using Site = std::tuple<u32, u32, const char*, u32, u32>;

  std::vector<Origin> all{1};
  std::map<Site, u32> by_site;
  std::pair<Site, u32> last_shared{};
};

}  // namespace pk
