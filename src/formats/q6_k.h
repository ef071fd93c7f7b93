#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q6_K: 6-bit codes offset by 32, a signed byte of scale for each 16, and one F16 scale.
// Each half of the block has 64 bytes of low nibbles and 32 bytes of high pairs of bits.
struct Q6K {
  static constexpr const char* kName = "Q6_K";
  static constexpr uint32_t kGgmlType = 14;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 210;
  static constexpr size_t kHighBitsAt = 128;
  static constexpr size_t kGroupScalesAt = 192;
  static constexpr size_t kScaleAt = 208;
  static constexpr int kZero = 32;

  static constexpr float value(const uint8_t* block, size_t i) {
    const size_t half = i / 128;
    const size_t quarter = i / 32 % 4;
    const int low = nibble(block[half * 64 + i % 64], quarter >= 2);
    const int high = block[kHighBitsAt + half * 32 + i % 32] >> (2 * quarter) & 3;
    const auto scale = static_cast<int8_t>(block[kGroupScalesAt + i / 16]);
    return load_f16(block + kScaleAt) * static_cast<float>(scale * ((low | high << 4) - kZero));
  }
};

}  // namespace spillway::formats
