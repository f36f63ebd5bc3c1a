// HIP's descriptions of copies, checked as HIP checks them.
#pragma once

#include "hip/layouts.h"
#include "transfers.h"

namespace pk::standin::hip {

struct CopyRequest {
  Rows to, from;
  Extent extent;
  unsigned kind;
};

// HIP takes the direction from the pointers, and refuses only some of the kinds that disagree.
void check_kind(const CopyRequest& request);
CopyRequest request_of(const hipMemcpy3DParms* parameters);
CopyRequest request_of(const hip_Memcpy2D* parameters);
CopyRequest request_of(const v6::HIP_MEMCPY3D* parameters);

// The current device's instance of the variable that host code knows by this address.
const Allocation& variable_of(const void* symbol);

}  // namespace pk::standin::hip
