#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q1_0: an F16 scale, then a bit for each value, which is clear where the scale is negated.
struct Q10 {
  static constexpr const char* kName = "Q1_0";
  static constexpr uint32_t kGgmlType = 41;
  static constexpr size_t kBlockValues = 128;
  static constexpr size_t kBlockBytes = 18;
  static constexpr size_t kCodesAt = 2;

  static constexpr float value(const uint8_t* block, size_t i) {
    const int bit = block[kCodesAt + i / 8] >> (i % 8) & 1;
    return load_f16(block) * static_cast<float>(2 * bit - 1);
  }
};

}  // namespace spillway::formats
