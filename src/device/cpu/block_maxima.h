#pragma once

#include <cstddef>
#include <span>

namespace spillway::cpu {

inline constexpr size_t kMaximumBlock = 128;

// Finds the largest of each kMaximumBlock values, and of those that are left over, in one pass.
// A NaN counts as +infinity.
void find_block_maxima(std::span<const float> values, std::span<float> maxima);

// The index of the first of the largest values.
size_t argmax(std::span<const float> values);

}  // namespace spillway::cpu
