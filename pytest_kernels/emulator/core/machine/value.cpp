#include "machine/value.h"

#include <stdexcept>

namespace pk {
namespace {

std::string_view take_bytes(std::string_view& packed, u64 count) {
  if (count > packed.size()) throw std::invalid_argument("a message is cut short");
  const std::string_view taken = packed.substr(0, count);
  packed.remove_prefix(count);
  return taken;
}

u64 take_number(std::string_view& packed, int size) {
  u64 number = 0;
  for (u8 byte : take_bytes(packed, size)) number = number << 8 | byte;
  return number;
}

void put(std::string& packed, u8 tag, u64 number, int size) {
  packed += char(tag);
  while (size--) packed += char(number >> 8 * size);
}

}  // namespace

Value Value::bytes(std::string_view data) {
  Value value{std::string(data)};
  value.kind = kBytes;
  return value;
}

Value Value::list(std::vector<Value> items) {
  Value value;
  value.kind = kList;
  value.items = std::move(items);
  return value;
}

const Value& Value::operator[](std::string_view key) const {
  for (std::size_t n = 0; kind == kMap && n < items.size(); n += 2)
    if (items[n].data == key) return items[n + 1];
  throw std::out_of_range("a message lacks `" + std::string(key) + "`");
}

Value Value::unpack(std::string_view packed) { return take(packed); }

Value Value::take(std::string_view& packed) {
  const u8 tag = u8(take_number(packed, 1));
  const auto number = [&](u8 first, int size) {
    return take_number(packed, size << (tag - first));
  };
  const auto string = [&](Kind kind, u64 size) {
    Value value = bytes(take_bytes(packed, size));
    value.kind = kind;
    return value;
  };
  const auto sequence = [&](Kind kind, u64 count) {
    Value value;
    value.kind = kind;
    value.items.reserve(std::min<u64>(count, packed.size()));
    while (count--) value.items.push_back(take(packed));
    return value;
  };
  if (tag < 0x80 || tag >= 0xe0) return std::int8_t(tag);
  if (tag < 0x90) return sequence(kMap, 2 * (tag & 15));
  if (tag < 0xa0) return sequence(kList, tag & 15);
  if (tag < 0xc0) return string(kText, tag & 31);
  switch (tag) {
    case 0xc0: return {};
    case 0xc2 ... 0xc3: return tag == 0xc3;
    case 0xc4 ... 0xc6: return string(kBytes, number(0xc4, 1));
    case 0xcb: {
      Value value = take_number(packed, 8);
      value.kind = kFloat;
      return value;
    }
    case 0xcc ... 0xcf: return number(0xcc, 1);
    case 0xd0 ... 0xd3: {
      const int unused = 64 - (8 << (tag - 0xd0));
      return i64(number(0xd0, 1) << unused) >> unused;
    }
    case 0xd9 ... 0xdb: return string(kText, number(0xd9, 1));
    case 0xdc ... 0xdd: return sequence(kList, number(0xdc, 2));
    case 0xde ... 0xdf: return sequence(kMap, 2 * number(0xde, 2));
    default: throw std::invalid_argument("a message has an unknown type");
  }
}

std::string Value::pack() const {
  std::string packed;
  pack(packed);
  return packed;
}

void Value::pack(std::string& packed) const {
  switch (kind) {
    case kNil: return put(packed, 0xc0, 0, 0);
    case kBool: return put(packed, 0xc2 + bool(bits), 0, 0);
    case kUnsigned: return put(packed, 0xcf, bits, 8);
    case kNegative: return put(packed, 0xd3, bits, 8);
    case kFloat: return put(packed, 0xcb, bits, 8);
    case kText: put(packed, 0xdb, data.size(), 4); break;
    case kBytes: put(packed, 0xc6, data.size(), 4); break;
    case kList: put(packed, 0xdd, items.size(), 4); break;
    case kMap: put(packed, 0xdf, items.size() / 2, 4); break;
  }
  packed += data;
  for (const Value& item : items) item.pack(packed);
}

}  // namespace pk
