// The device code that a program holds or loads.
#pragma once

#include <string_view>

namespace pk::standin::hip {

// Whether the bytes start as an offload bundle or a code object does.
bool is_image(std::string_view bytes);
// The bytes of the offload bundle or code object at `start`. They are empty if it is neither.
std::string_view image_at(const void* start);

}  // namespace pk::standin::hip
