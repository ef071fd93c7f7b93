#pragma once

#include <cstddef>

#include "formats/iq1_s.h"

namespace spillway::formats {

// ggml's IQ1_M: IQ1_S's entries, each with a nibble of three high bits and the sign of its delta.
// Four halves of a word close the block. Each has an odd multiple of the scale, in three bits, for
// four runs of 16 values, and above those a nibble of the F16 scale.
struct Iq1M {
  static constexpr const char* kName = "IQ1_M";
  static constexpr uint32_t kGgmlType = 29;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 56;
  static constexpr size_t kHighBitsAt = 32;
  static constexpr size_t kGroupScalesAt = 48;

  // The scale's bits, given the block's last two words.
  static constexpr uint16_t scale_bits(uint32_t first, uint32_t second) {
    return (first >> 12 & 0xF) | (first >> 24 & 0xF0) | (second >> 4 & 0xF00) |
           (second >> 16 & 0xF000);
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    const uint8_t* scales = block + kGroupScalesAt;
    const int multiple = (load_u16(scales + i / 64 * 2) >> (i / 16 % 4 * 3) & 7) * 2 + 1;
    const int high = nibble(block[kHighBitsAt + i / 16], i % 16 >= 8);
    return from_f16(scale_bits(load_u32(scales), load_u32(scales + 4))) *
           static_cast<float>(multiple) *
           Iq1S::level(block[i / 8] | (high & 7) << 8, i % 8, high >= 8);
  }
};

}  // namespace spillway::formats
