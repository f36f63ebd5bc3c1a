// Decides about atomic and volatile reads that no fence orders, once both schedules have run.
//
// Such a read may be meant to race, as a poll or a pruning bound is. That shows in how any of its
// executions behaves, so the evidence is collected for each source site.
#pragma once

#include <map>

#include "races/touch.h"

namespace pk {

class Verdicts {
 public:
  // The site has read beside a write that it did not wait for, so it is no hand-over.
  void note_concurrent(u32 site) { sites[site].is_concurrent = true; }
  bool is_concurrent(u32 site) const {
    const auto entry = sites.find(site);
    return entry != sites.end() && entry->second.is_concurrent;
  }

  void note_conflict(const Conflict& conflict) {
    Site& site = sites[conflict.other.place.site];
    if (conflict.cause == Conflict::kUnlessPoll && !site.racy) site.racy = conflict;
  }

  // `use` is the role of the event that used the value of a tentative conflict's read.
  void note_use(const Conflict& conflict, const std::string& use) {
    const Touch &read = conflict.other, &write = conflict.write;
    Site& site = sites[read.place.site];
    if (conflict.cause == Conflict::kUnlessTest) {
      if (use != "branch" && use != "retry" && !site.racy) site.racy = conflict;
      return;
    }
    site.polls |= use == "retry" && read.has(kRepeats);
    const bool only_tests =
        (use == "branch" || use == "retry") && (read.has(kGuard) || write.signals);
    if (conflict.is_volatile_race() && !only_tests && !site.racy) site.racy = conflict;
    if (conflict.cause == Conflict::kUnfenced && !site.unfenced) site.unfenced = conflict;
  }

  // Until `is_complete`, another schedule may yet show that a site is no hand-over.
  std::optional<Finding> race(bool is_complete) const {
    for (const auto& [number, site] : sites) {
      if (site.polls) continue;
      if (site.racy) return site.racy->finding();
      if (is_complete && site.unfenced && !site.is_concurrent) return site.unfenced->finding();
    }
    return {};
  }

 private:
  struct Site {
    bool is_concurrent = false, polls = false;
    std::optional<Conflict> racy, unfenced;
  };
  std::map<u32, Site> sites;
};

}  // namespace pk
