#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace spillway::formats {

// A power of two, as one byte of exponent. Only scales take this form.
struct Ue8m0 {
  static constexpr const char* kName = "UE8M0";
  static constexpr size_t kBlockValues = 1;
  static constexpr size_t kBlockBytes = 1;

  static constexpr float value(const uint8_t* block, size_t /*i*/) {
    // The first code is a subnormal and the last is NaN, so they need a bit of mantissa.
    const uint32_t mantissa = *block == 0 || *block == 0xFF ? 1U << 22 : 0;
    return std::bit_cast<float>(uint32_t{*block} << 23 | mantissa);
  }
};

}  // namespace spillway::formats
