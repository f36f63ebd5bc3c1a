// The device code that a program holds or loads.
#pragma once

#include <string_view>

namespace pk::standin::hip {

// The bytes of the offload bundle or code object at `start`. They are empty if it is neither.
std::string_view image_at(const void* start);

}  // namespace pk::standin::hip
