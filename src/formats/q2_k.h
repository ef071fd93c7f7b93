#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q2_K: 16 groups of 16 codes. A byte for each group has its scale in the low nibble and its
// minimum in the high one, which are multiples of the two F16 values that close the block.
struct Q2K {
  static constexpr const char* kName = "Q2_K";
  static constexpr uint32_t kGgmlType = 10;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 84;
  static constexpr size_t kCodesAt = 16;
  static constexpr size_t kUnitsAt = 80;

  // Each run of 32 bytes holds 128 codes, the first 32 in the lowest bits.
  static constexpr int code(const uint8_t* codes, size_t i) {
    return codes[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3;
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    const int scaled = nibble(block[i / 16], false) * code(block + kCodesAt, i);
    return load_f16(block + kUnitsAt) * static_cast<float>(scaled) -
           load_f16(block + kUnitsAt + 2) * static_cast<float>(nibble(block[i / 16], true));
  }
};

}  // namespace spillway::formats
