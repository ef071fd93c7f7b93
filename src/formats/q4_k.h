#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q4_K: eight groups of 32 codes, each with a 6-bit scale and a 6-bit minimum, which are
// multiples of the two F16 values that open the block.
struct Q4K {
  static constexpr const char* kName = "Q4_K";
  static constexpr uint32_t kGgmlType = 12;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 144;
  static constexpr size_t kCodesAt = 16;

  // Each run of 32 bytes holds two groups, the first in the low nibbles.
  static constexpr int code(const uint8_t* codes, size_t i) {
    return nibble(codes[i / 64 * 32 + i % 32], i / 32 % 2 == 1);
  }

  // Groups 0-3 have a byte each for scale and minimum. Groups 4-7 have a nibble of the last four
  // bytes, topped by the two bits that those first bytes leave over.
  static constexpr float scale_code(const uint8_t* block, size_t group, int code) {
    const uint8_t* packed = block + 4 + group % 4;
    const int scale = group < 4 ? packed[0] & 63 : (packed[8] & 15) | packed[0] >> 6 << 4;
    const int minimum = group < 4 ? packed[4] & 63 : packed[8] >> 4 | packed[4] >> 6 << 4;
    return load_f16(block) * static_cast<float>(scale * code) -
           load_f16(block + 2) * static_cast<float>(minimum);
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    return scale_code(block, i / 32, code(block + kCodesAt, i));
  }
};

}  // namespace spillway::formats
