// What a machine needs from Python: in the same process, or through the stand-in runtime's socket.
#pragma once

#include "machine/value.h"

namespace pk {

class Python {
 public:
  virtual ~Python() = default;
  // A question is the name of a method of `Responder` in machine/responder.py, then its arguments.
  virtual Value ask(const Value& question) = 0;
  // Called often during a launch. It may throw, to end the launch.
  virtual void check_signals() {}
};

}  // namespace pk
