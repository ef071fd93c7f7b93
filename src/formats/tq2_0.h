#pragma once

#include <cstddef>

#include "formats/q2_k.h"

namespace spillway::formats {

// ggml's TQ2_0: ternary codes offset by 1 and packed as in Q2_K, then an F16 scale.
struct Tq20 {
  static constexpr const char* kName = "TQ2_0";
  static constexpr uint32_t kGgmlType = 35;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 66;
  static constexpr size_t kScaleAt = 64;

  static constexpr float value(const uint8_t* block, size_t i) {
    return load_f16(block + kScaleAt) * static_cast<float>(Q2K::code(block, i) - 1);
  }
};

}  // namespace spillway::formats
