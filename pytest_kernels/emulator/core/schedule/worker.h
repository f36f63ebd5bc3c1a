// One CPU thread of a parallel pass. It runs whole blocks, one at a time, with a `Run` of its own.
#pragma once

#include "races/claims.h"
#include "schedule/postponed.h"
#include "schedule/team.h"

namespace pk {

struct Wave;

class Worker {
 public:
  Worker(Team& team, u32 member, const Program& program, bool is_alone);

  // Runs blocks until none is left.
  void work();

  // Precedes a plain access to a writable buffer.
  template <class A> void claim(const Wave& wave, const Group<A>& group, u32 size, bool writes);
  // Makes atomic updates whose results are unused, in the order of the blocks.
  void update(const Updates& updates);

  Team& team;
  const u32 member;
  std::function<void()> on_tick = [] {};  // called often while it works
  BlockClaims claims;
  Origins origins;
  std::optional<Counters> counters;
  std::unique_ptr<WorkerObserver> observer;
  std::optional<Finding> timeout;

 private:
  const Program& program;
  const bool is_alone;
  bool has_turn = false;  // whether all earlier blocks have ended
  Postponed postponed;
};

}  // namespace pk
