#pragma once

#include <cstddef>

#include "formats/scalars.h"

namespace spillway::formats {

// ggml's Q8_0: an F16 scale, then 32 signed bytes.
struct Q80 {
  static constexpr const char* kName = "Q8_0";
  static constexpr uint32_t kGgmlType = 8;
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 34;
  static constexpr size_t kCodesAt = 2;

  static constexpr float value(const uint8_t* block, size_t i) {
    return load_f16(block) * static_cast<float>(static_cast<int8_t>(block[kCodesAt + i]));
  }
};

}  // namespace spillway::formats
