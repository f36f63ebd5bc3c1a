// The findings that the core reports. machine/messages.py formats them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lanes.h"

namespace pk {

enum class Space : u8 { kNowhere, kGlobal, kLds, kPrivate };

// A thread and the source site that it executed. `site` indexes the sites of that launch's program.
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
  // A number whose meaning depends on the finding: the bytes accessed, the required alignment, a
  // count of blocks or calls, or the index of a note.
  i64 amount = 0;
};

// Where an undefined value came from. Id 0 is the compiler's own `undef`.
struct Origin {
  const char* role;
  Place place;
  std::optional<Spot> spot;
  u32 parent;  // for a store to a buffer: the origin of the value stored
};

// The role of an origin whose reason is one of the program's notes. Its spot's label is the note.
inline constexpr char kNoted[] = "noted";

// The role of a read of bytes that a `cp.async` may not have written yet. Its parent is that copy.
inline constexpr char kEarlyRead[] = "early-read";

// The role of a read past the end of a region, which machine code may make if it ignores the value.
inline constexpr char kOverrun[] = "overrun";

// An origin id with this bit set indexes `Inquiry::racy_reads`. A value computed from several
// undefined values keeps the greatest id, so a racy read takes priority.
constexpr u32 kRacy = 1u << 31;
// Set with kRacy if any use of the read is a race, so that no tentative conflict can hide it.
constexpr u32 kCertain = 1u << 30;

}  // namespace pk
