// When CUDA's copies wait. It was measured on an H100, by tests/standin/cuda/conformance.cu.
#pragma once

#include "transfers.h"

namespace pk::standin::cuda {

void copy_and_wait(Stream& stream, Rows to, Rows from, Extent extent, bool is_async);

}  // namespace pk::standin::cuda
