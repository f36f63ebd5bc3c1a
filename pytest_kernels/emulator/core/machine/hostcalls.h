// The host's side of the device library's hostcalls, which carry `printf` and `assert`. A
// `malloc` of a large constant size may also be inlined as one.
//
// The library's own code runs: a wave fills a packet, pushes it on a stack and rings a doorbell.
#pragma once

#include <functional>

#include "machine/python.h"
#include "memory/memory.h"

namespace pk {

class Hostcalls {
 public:
  static const u64 kBufferBytes;

  Hostcalls(Region& buffer, Python& python);
  void restart() { output = {}, errors = {}, messages = {}; }
  // `allocate` takes a lane and a size, and returns an address.
  void serve(const std::function<u64(int, u64)>& allocate);
  // Formats a message, in the form that machine/printf.py reads. Returns the bytes printed.
  u64 print(std::string_view message, bool is_error);

  std::string output, errors;

 private:
  void append(u64 payload);

  Region& buffer;
  Python& python;
  std::vector<std::string> messages;
};

}  // namespace pk
