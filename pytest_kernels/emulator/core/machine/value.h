// The plain data that the core and Python exchange, and its MessagePack encoding.
//
// The core also runs inside users' programs, so it depends on no library for this.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lanes.h"

namespace pk {

class Value {
 public:
  Value() = default;
  template <class T, class = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>>
  Value(T number) : kind(std::is_same_v<T, bool> ? kBool : kUnsigned), bits(u64(number)) {
    if (std::is_signed_v<T> && i64(bits) < 0) kind = kNegative;
  }
  Value(std::string text) : kind(kText), data(std::move(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  static Value bytes(std::string_view data);
  static Value list(std::vector<Value> items = {});
  template <class Range> static Value list_of(const Range& range) {
    return list({std::begin(range), std::end(range)});
  }

  // Throws std::invalid_argument if `packed` is cut short or has an extension type.
  static Value unpack(std::string_view packed);
  std::string pack() const;

  bool is_nil() const { return kind == kNil; }
  template <class T = u64> T as() const {
    if constexpr (std::is_floating_point_v<T>)
      return kind == kFloat ? bit_cast<double>(bits) : bits;
    return T(bits);
  }
  template <class T> std::vector<T> as_vector() const {
    std::vector<T> all;
    all.reserve(items.size());
    for (const Value& item : items) all.push_back(item.as<T>());
    return all;
  }
  template <class T, std::size_t kSize> std::array<T, kSize> as_array() const {
    std::array<T, kSize> all;
    for (std::size_t n = 0; n < kSize; ++n) all[n] = at(n).as<T>();
    return all;
  }
  // The contents of a text or of bytes.
  const std::string& text() const { return data; }

  // These two throw std::out_of_range if a list or a map has no such item.
  const Value& at(std::size_t index) const { return items.at(index); }
  const Value& operator[](std::string_view key) const;
  std::size_t size() const { return items.size(); }
  auto begin() const { return items.begin(); }
  auto end() const { return items.end(); }
  void append(Value item) { items.push_back(std::move(item)); }

 private:
  enum Kind : u8 { kNil, kBool, kUnsigned, kNegative, kFloat, kText, kBytes, kList, kMap };

  static Value take(std::string_view& packed);
  void pack(std::string& packed) const;

  Kind kind = kNil;
  u64 bits = 0;
  std::string data;
  std::vector<Value> items;  // in a map, each key is followed by its value
};

template <class... Items> Value list(Items&&... items) {
  return Value::list({Value(std::forward<Items>(items))...});
}

}  // namespace pk
