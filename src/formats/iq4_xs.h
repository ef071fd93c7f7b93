#pragma once

#include <array>
#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's IQ4_XS: eight groups of 32 codes that name uneven levels, packed as in Q4_0. Each has a
// 6-bit scale offset by 32, a multiple of the F16 that opens the block.
struct Iq4Xs {
  static constexpr const char* kName = "IQ4_XS";
  static constexpr uint32_t kGgmlType = 23;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 136;
  static constexpr size_t kHighScalesAt = 2;
  static constexpr size_t kLowScalesAt = 4;
  static constexpr size_t kCodesAt = 8;
  static constexpr int kScaleZero = 32;

  // The levels are ggml's.
  static constexpr int level(int code) {
    constexpr std::array<int16_t, 16> kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                 1,    13,   25,  38,  53,  69,  89,  113};
    return kLevels[code];
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    const size_t group = i / 32;
    const int scale = nibble(block[kLowScalesAt + group / 2], group % 2 == 1) |
                      (load_u16(block + kHighScalesAt) >> (2 * group) & 3) << 4;
    const int code = nibble(block[kCodesAt + 16 * group + i % 16], i % 32 >= 16);
    return load_f16(block) * static_cast<float>((scale - kScaleZero) * level(code));
  }
};

}  // namespace spillway::formats
