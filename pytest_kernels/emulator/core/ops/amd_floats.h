// Float instructions that only AMD's machine code has.
#pragma once

#include "program.h"

namespace pk {

void add_amd_float_handlers(Handlers&);

}  // namespace pk
