#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q4_1: an F16 scale and an F16 minimum, then codes packed as in Q4_0.
struct Q41 {
  static constexpr const char* kName = "Q4_1";
  static constexpr uint32_t kGgmlType = 3;
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 20;
  static constexpr size_t kMinimumAt = 2;
  static constexpr size_t kCodesAt = 4;

  static constexpr float value(const uint8_t* block, size_t i) {
    const int code = nibble(block[kCodesAt + i % 16], i >= 16);
    return load_f16(block) * static_cast<float>(code) + load_f16(block + kMinimumAt);
  }
};

}  // namespace spillway::formats
