#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q4_0: an F16 scale, then 16 bytes that hold codes j and j + 16, offset by 8.
struct Q40 {
  static constexpr const char* kName = "Q4_0";
  static constexpr uint32_t kGgmlType = 2;
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 18;
  static constexpr size_t kCodesAt = 2;
  static constexpr int kZero = 8;

  static constexpr float value(const uint8_t* block, size_t i) {
    return load_f16(block) * static_cast<float>(nibble(block[kCodesAt + i % 16], i >= 16) - kZero);
  }
};

}  // namespace spillway::formats
