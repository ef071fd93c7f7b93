#pragma once

#include <cstddef>

#include "formats/q5_0.h"

namespace spillway::formats {

// ggml's Q5_1: an F16 scale and an F16 minimum, then codes packed as in Q5_0.
struct Q51 {
  static constexpr const char* kName = "Q5_1";
  static constexpr uint32_t kGgmlType = 7;
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 24;
  static constexpr size_t kMinimumAt = 2;
  static constexpr size_t kHighBitsAt = 4;
  static constexpr size_t kCodesAt = 8;

  static constexpr float value(const uint8_t* block, size_t i) {
    const int code = Q50::code(block + kHighBitsAt, i);
    return load_f16(block) * static_cast<float>(code) + load_f16(block + kMinimumAt);
  }
};

}  // namespace spillway::formats
