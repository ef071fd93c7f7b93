#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q2_0: an F16 scale, then 2-bit codes offset by 1, the first of each four in the lowest
// bits.
struct Q20 {
  static constexpr const char* kName = "Q2_0";
  static constexpr uint32_t kGgmlType = 42;
  static constexpr size_t kBlockValues = 64;
  static constexpr size_t kBlockBytes = 18;
  static constexpr size_t kCodesAt = 2;
  static constexpr int kZero = 1;

  static constexpr float value(const uint8_t* block, size_t i) {
    const int code = block[kCodesAt + i / 4] >> (i % 4 * 2) & 3;
    return load_f16(block) * static_cast<float>(code - kZero);
  }
};

}  // namespace spillway::formats
