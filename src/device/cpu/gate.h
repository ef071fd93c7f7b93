#pragma once

#include <cstddef>

namespace spillway::cpu {

// up *= silu(gates), with gates limited from above and `up` from both sides.
void swiglu(float* up, const float* gates, size_t width, float limit);

}  // namespace spillway::cpu
