// The bytes that a launch accessed, by source line.
#pragma once

#include <unordered_map>

#include "schedule/observer.h"
#include "streams.h"

namespace pk::standin {

class Footprint {
 public:
  struct Key {
    bool operator==(const Key& other) const { return page == other.page && rest == other.rest; }
    u64 page, rest;
  };
  struct Entry {
    Region* region;
    u32 site;
    u8 kind;
    bool is_early;  // no poll came before
    // `recent` holds the bytes since the launch's signal of this number, and `released` the others.
    u64 signals;
    PageBytes released, recent;
  };
  struct Hash {
    std::size_t operator()(const Key& key) const { return key.page + key.rest * 0x9e3779b1; }
  };

  void add(const BufferAccess& access);
  // Takes the entries of another, neither of which depends on order.
  void add(Footprint& other);
  bool depends_on_order() const { return signals || has_polled; }
  void clear();
  // Checks the accesses against other streams', and moves them to the history.
  void publish(Stream& stream, u32 call_site, u32 launch);

  std::unordered_map<Key, Entry, Hash> entries;
  bool may_wait = false;  // whether an atomic or volatile read ran

 private:
  void add(const BufferAccess& access, u8 kind, u64 start, u64 end);

  std::array<std::pair<const Key, Entry>*, 256> last_used{};
  u64 signals = 0;
  bool has_polled = false;
};

}  // namespace pk::standin
