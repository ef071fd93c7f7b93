#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q5_0: an F16 scale, a word with each code's fifth bit, then the low bits packed as in
// Q4_0. Codes are offset by 16.
struct Q50 {
  static constexpr const char* kName = "Q5_0";
  static constexpr uint32_t kGgmlType = 6;
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 22;
  static constexpr size_t kHighBitsAt = 2;
  static constexpr size_t kCodesAt = 6;
  static constexpr int kZero = 16;

  // `codes` starts with the fifth bits.
  static constexpr int code(const uint8_t* codes, size_t i) {
    return nibble(codes[4 + i % 16], i >= 16) | (codes[i / 8] >> (i % 8) & 1) << 4;
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    return load_f16(block) * static_cast<float>(code(block + kHighBitsAt, i) - kZero);
  }
};

}  // namespace spillway::formats
