#pragma once

#include <cstddef>

#include "formats/nvfp4.h"
#include "formats/ue8m0.h"

namespace spillway::formats {

// ggml's MXFP4: a UE8M0 scale, then 16 bytes that hold e2m1 codes j and j + 16.
struct Mxfp4 {
  static constexpr const char* kName = "MXFP4";
  static constexpr uint32_t kGgmlType = 39;
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 17;
  static constexpr size_t kCodesAt = 1;

  static constexpr float value(const uint8_t* block, size_t i) {
    return Ue8m0::value(block, 0) * Nvfp4::value(block + kCodesAt + i % 16, i / 16);
  }
};

}  // namespace spillway::formats
