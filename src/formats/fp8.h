#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// e4m3: a sign, four bits of exponent and three of mantissa. Any scales are in another tensor.
struct Fp8 {
  static constexpr const char* kName = "FP8";
  static constexpr uint32_t kGgmlType = 43;
  static constexpr size_t kBlockValues = 1;
  static constexpr size_t kBlockBytes = 1;

  // Moved into a half's fields, a code reads as its value over this, subnormals included. The two
  // NaN codes, which no checkpoint holds, read as 480.
  static constexpr float kOverHalf = 256;

  static constexpr float value(const uint8_t* block, size_t /*i*/) {
    return from_f16((*block & 0x80) << 8 | (*block & 0x7F) << 7) * kOverHalf;
  }
};

}  // namespace spillway::formats
