#pragma once

#include <cstddef>

#include "formats/nvfp4.h"

namespace spillway::formats {

// DeepSeek's FP4: NVFP4's codes, in blocks of 32 that each have a UE8M0 scale in another tensor.
struct Fp4 {
  static constexpr const char* kName = "FP4";
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 16;

  static constexpr float value(const uint8_t* block, size_t i) { return Nvfp4::value(block, i); }
};

}  // namespace spillway::formats
