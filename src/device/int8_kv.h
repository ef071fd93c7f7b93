#pragma once

#include <cstddef>

// KvType::kInt8, as every device rounds it. Each key and each value is cut into groups. A group's
// scale is its largest magnitude over kKvPeakCode, as F16, and its codes are the nearest multiples
// of that. A NaN counts as an infinite magnitude, so that it is not lost.
namespace spillway {

inline constexpr size_t kKvGroup = 32;
inline constexpr float kKvPeakCode = 127;

}  // namespace spillway
