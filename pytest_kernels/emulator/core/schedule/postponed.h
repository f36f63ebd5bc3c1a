// The atomic updates that a worker holds back until the blocks before its own have ended.
#pragma once

#include <unordered_map>
#include <vector>

#include "ops/updates.h"

namespace pk {

class Postponed {
 public:
  // The bytes that they change must be defined.
  void add(const Updates& updates);
  std::size_t size() const { return in_order.size(); }
  // Gives up all that it holds, in an order that has the same effect.
  std::vector<Updates> take();

 private:
  // Integer additions to a small buffer, as in a histogram, are added up first.
  struct Sums {
    std::vector<u32> words;
    bool is_mixed = false;  // whether the buffer has had other updates too
  };

  void list(Region& region, Sums& sums);

  std::vector<Updates> in_order;
  std::unordered_map<Region*, Sums> sums;
};

}  // namespace pk
