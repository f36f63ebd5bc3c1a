// What the core reports. Python puts it into words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lanes.h"

namespace pk {

enum class Space : u8 { kNowhere, kGlobal, kLds, kPrivate };

// Who executed what. `site` indexes the line table of that launch's program.
struct Place {
  u32 launch, site, block, thread;
};

// A byte of a buffer, LDS array or stack slot. For kNowhere, `offset` is the address.
struct Spot {
  Space space = Space::kNowhere;
  u32 label = 0;
  i64 offset = 0;
  u64 extent = 0;
};

struct Event {
  std::string role;
  Place place;
};

struct Finding {
  std::string kind, cause;
  std::vector<Event> events;
  std::optional<Spot> spot = {};
  i64 amount = 0;  // bytes accessed, the alignment asked for, or what `cause` counts
};

// Where an undefined value came from. Id 0 is the compiler's own `undef`.
struct Origin {
  const char* role;
  Place place;
  std::optional<Spot> spot;
  u32 parent;  // for a store to a buffer: the origin of the value stored
};

// Origin ids with this bit index a run's racy reads. Mixed values keep the greatest id.
constexpr u32 kRacy = 1u << 31;

}  // namespace pk
