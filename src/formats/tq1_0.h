#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's TQ1_0: ternary codes offset by 1, then an F16 scale. The codes lie in runs of 32, 16 and 4
// bytes. A run holds its first values in each byte's first digit, its next in the second, and so
// on.
struct Tq10 {
  static constexpr const char* kName = "TQ1_0";
  static constexpr uint32_t kGgmlType = 34;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 54;
  static constexpr size_t kScaleAt = 52;

  // A byte is a fraction of 256 in base 3, so multiplying by 3 shifts its digits up.
  static constexpr int digit(uint32_t byte, size_t place) {
    constexpr uint64_t kPowersOfThree = 0x51'1B'09'03'01;
    const uint32_t shifted = byte * static_cast<uint8_t>(kPowersOfThree >> (8 * place)) & 255;
    return static_cast<int>(shifted * 3 >> 8);
  }

  struct Place {
    size_t byte;
    size_t digit;
  };

  static constexpr Place place_of(size_t i) {
    if (i < 160) return {i % 32, i / 32};
    if (i < 240) return {32 + i % 16, (i - 160) / 16};
    return {48 + i % 4, (i - 240) / 4};
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    const Place place = place_of(i);
    return load_f16(block + kScaleAt) *
           static_cast<float>(digit(block[place.byte], place.digit) - 1);
  }
};

}  // namespace spillway::formats
