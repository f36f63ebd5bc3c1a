// Catches host code's accesses to protected pages, judges them, and lets the innocent ones run.
#pragma once

namespace pk::standin {

// Only processes that hold device code or use a device call this, so no other is disturbed.
void handle_faults();

}  // namespace pk::standin
