#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// Whole numbers, with scales in another tensor. A scale covers whole rows, or a group of a row's
// columns whose size is a power of two from this up.
inline constexpr size_t kSmallestIntegerGroup = 32;

// Codes offset by 8, the even column in the low nibble.
struct Int4 {
  static constexpr const char* kName = "INT4";
  static constexpr size_t kBlockValues = 2;
  static constexpr size_t kBlockBytes = 1;
  static constexpr int kZero = 8;

  static constexpr float value(const uint8_t* block, size_t i) {
    return static_cast<float>(nibble(*block, i == 1) - kZero);
  }
};

struct Int8 {
  static constexpr const char* kName = "INT8";
  static constexpr size_t kBlockValues = 1;
  static constexpr size_t kBlockBytes = 1;

  static constexpr float value(const uint8_t* block, size_t /*i*/) {
    return static_cast<int8_t>(*block);
  }
};

}  // namespace spillway::formats
