// Vector clocks over streams, which say what work is ordered before other work.
//
// All host threads count as one, because the runtime cannot see how they synchronise. Work that
// the host has waited for is before all later work, so it is retired, and no clock need hold it.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "lanes.h"

namespace pk::standin {

// The order of one stream's work. It lasts as long as anything refers to that work.
struct Timeline {
  Timeline(std::string name, u32 call_site = 0) : name(std::move(name)), call_site(call_site) {}

  std::string name;
  u32 call_site;  // where the stream was created, or 0 for a default stream
  u32 graph = 0;  // the number of the graph that it is a branch of, if any
  u64 ticks = 0, retired = 0;
  std::deque<std::pair<u64, u64>> recorded;  // the tick and page of each access in the history
};

class Clock {
 public:
  bool covers(const Timeline& timeline, u64 tick) const {
    return tick <= timeline.retired ||
           std::any_of(ticks.begin(), ticks.end(), [&](const auto& entry) {
             return entry.first.get() == &timeline && entry.second >= tick;
           });
  }

  void join(const std::shared_ptr<Timeline>& timeline, u64 tick) {
    for (auto& entry : ticks)
      if (entry.first == timeline) return void(entry.second = std::max(entry.second, tick));
    if (tick > timeline->retired) ticks.emplace_back(timeline, tick);
  }

  void join(const Clock& other) {
    const auto is_retired = [](const auto& entry) { return entry.second <= entry.first->retired; };
    ticks.erase(std::remove_if(ticks.begin(), ticks.end(), is_retired), ticks.end());
    for (const auto& [timeline, tick] : other) join(timeline, tick);
  }

  using Ticks = std::vector<std::pair<std::shared_ptr<Timeline>, u64>>;
  Ticks::const_iterator begin() const { return ticks.begin(); }
  Ticks::const_iterator end() const { return ticks.end(); }

 private:
  Ticks ticks;
};

}  // namespace pk::standin
