#pragma once

#include <cstddef>

#include "formats/fp8.h"
#include "formats/nvfp4.h"

namespace spillway::formats {

// ggml's NVFP4: four unsigned FP8 scales, then for each of them 8 bytes that hold e2m1 codes j and
// j + 8.
struct GgmlNvfp4 {
  static constexpr const char* kName = "GGUF NVFP4";
  static constexpr uint32_t kGgmlType = 40;
  static constexpr size_t kBlockValues = 64;
  static constexpr size_t kBlockBytes = 36;
  static constexpr size_t kCodesAt = 4;
  // ggml reads this scale as zero, and ignores the sign of any other.
  static constexpr uint8_t kNanScale = 0x7F;

  static constexpr uint8_t scale_as_fp8(uint8_t scale) {
    return scale == kNanScale ? 0 : scale & 0x7F;
  }

  static constexpr float value(const uint8_t* block, size_t i) {
    const uint8_t scale = scale_as_fp8(block[i / 16]);
    return Fp8::value(&scale, 0) * Nvfp4::value(block + kCodesAt + i / 16 * 8 + i % 8, i / 8 % 2);
  }
};

}  // namespace spillway::formats
