#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace spillway {

// A narrow floating-point type through which a model passed some activations in training. Each
// group of values may have a scale: the least power of two that brings them all within range.
struct Rounding {
  int mantissa_bits = 0;
  int least_exponent = 0;  // of the normal numbers
  float largest = 0;       // 0: there are no scales
  float least_peak = 0;    // a group's largest magnitude counts as at least this
  size_t group = 1;

  static constexpr Rounding bf16() { return {7, -100}; }
  static constexpr Rounding fp8(size_t group) { return {3, -6, 448, 1e-4F, group}; }
  static constexpr Rounding fp4(size_t group) { return {1, 0, 6, 6 * 0x1p-126F, group}; }

  constexpr float scale(float peak) const {
    if (largest == 0) return 1;
    const auto bits = std::bit_cast<uint32_t>(std::max(peak, least_peak) * (1 / largest));
    return std::bit_cast<float>((bits + 0x007FFFFFU) & 0x7F800000U);
  }

  // To the nearest, and ties to even.
  constexpr float apply(float value, float scale) const {
    const float scaled = value / scale;
    const auto exponent = static_cast<int>(std::bit_cast<uint32_t>(scaled) >> 23 & 0xFFU) - 127;
    // Adding a number this much larger leaves just the wanted bits of the mantissa.
    const int shifter_exponent = std::max(exponent, least_exponent) + 23 - mantissa_bits;
    const float shifter =
        1.5F * std::bit_cast<float>(static_cast<uint32_t>(shifter_exponent + 127) << 23);
    return ((scaled + shifter) - shifter) * scale;
  }
};

}  // namespace spillway
