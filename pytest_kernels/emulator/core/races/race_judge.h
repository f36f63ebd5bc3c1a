// The second pass of race detection: a replay that keeps the history of each suspect byte.
//
// Two unordered writes of different values are a race. An unordered read is a race only if its
// value is used. A third pass finds that out by tracking the value as if it were undefined.
#pragma once

#include <functional>
#include <unordered_map>

#include "findings.h"
#include "races/ordering.h"

namespace pk {

enum class Scope : u8 { kPlain, kBlock, kAgent };

// One lane's access to one byte.
struct Touch {
  enum Kind : u8 { kRead, kStore, kUpdate };
  Kind kind;
  Scope scope;
  bool is_volatile;
  bool used, tested;  // whether an atomic's result is used, and is compared
  bool defined;
  u8 value;  // the value that was read or stored
  u8 lane;
  u16 byte;  // the byte's offset within the access
  Epoch epoch;
  Place place;
  u64 serial;  // the access's number, which is the same in every replay
};

struct Conflict {
  Touch write, other;
  Spot spot;
  bool write_first;

  Finding finding() const;
};

struct History {
  // `writes` and `reads` are the plain accesses since the value last changed. `earlier` holds the
  // plain accesses to the previous value.
  std::vector<Touch> writes, reads, earlier;
  std::vector<Touch> atomics;
  bool changed = false;  // whether a plain write has changed the initial value
  bool atomic_writes = false, block_atomics = false;
};
using Histories = std::unordered_map<u64, History>;

class RaceJudge {
 public:
  using Found = std::function<void(const Conflict&)>;

  RaceJudge(Ordering& ordering, WaveOrder& wave, const Found& found)
      : ordering(ordering), wave(wave), found(found) {}

  // Checks an access against a byte's history, then records it. `changes` says whether a store
  // alters the byte.
  void touch(History& history, const Touch& now, const Spot& spot, bool changes);

 private:
  void check(const Touch& before, const Touch& now, const Spot& spot);
  void check_all(const std::vector<Touch>& before, const Touch& now, const Spot& spot);
  void check_atomics(const History& history, const Touch& now, const Spot& spot);
  void remember_atomic(History& history, const Touch& now);
  void check_source(const History& history, const Touch& read, const Spot& spot);

  Ordering& ordering;
  WaveOrder& wave;
  const Found& found;
};

}  // namespace pk
