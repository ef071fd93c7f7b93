#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// e2m1 codes, the even column in the low nibble. Each block has an FP8 scale in another tensor.
struct Nvfp4 {
  static constexpr const char* kName = "NVFP4";
  static constexpr size_t kBlockValues = 16;
  static constexpr size_t kBlockBytes = 8;

  // Twice the value of a code, which is a whole number.
  static constexpr int doubled(int code) {
    const int exponent = code >> 1 & 3;
    const int magnitude = exponent == 0 ? code & 1 : (2 + (code & 1)) << (exponent - 1);
    return code < 8 ? magnitude : -magnitude;
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    return 0.5F * static_cast<float>(doubled(nibble(block[i / 2], i % 2 == 1)));
  }
};

}  // namespace spillway::formats
