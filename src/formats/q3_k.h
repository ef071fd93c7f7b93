#pragma once

#include <cstddef>

#include "formats/q2_k.h"

namespace spillway::formats {

// ggml's Q3_K: Q2_K's codes with a third bit, which for code j of each 32 is in byte j, and offset
// by 4. Each 16 have a 6-bit scale offset by 32, a multiple of the F16 that closes the block.
struct Q3K {
  static constexpr const char* kName = "Q3_K";
  static constexpr uint32_t kGgmlType = 11;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 110;
  static constexpr size_t kCodesAt = 32;
  static constexpr size_t kGroupScalesAt = 96;  // eight bytes of nibbles, then four of high bits
  static constexpr size_t kScaleAt = 108;
  static constexpr int kZero = 4;
  static constexpr int kScaleZero = 32;

  static constexpr float value(const uint8_t* block, size_t i) {
    const size_t group = i / 16;
    const uint8_t* scales = block + kGroupScalesAt;
    const int scale =
        nibble(scales[group % 8], group >= 8) | (scales[8 + group % 4] >> (group / 4 * 2) & 3) << 4;
    const int code = Q2K::code(block + kCodesAt, i) | (block[i % 32] >> (i / 32) & 1) << 2;
    return load_f16(block + kScaleAt) * static_cast<float>((scale - kScaleZero) * (code - kZero));
  }
};

}  // namespace spillway::formats
