#pragma once

#include <cstddef>

#include "formats/iq4_xs.h"

namespace spillway::formats {

// ggml's IQ4_NL: an F16 scale, then codes that name IQ4_XS's levels, packed as in Q4_0.
struct Iq4Nl {
  static constexpr const char* kName = "IQ4_NL";
  static constexpr uint32_t kGgmlType = 20;
  static constexpr size_t kBlockValues = 32;
  static constexpr size_t kBlockBytes = 18;
  static constexpr size_t kCodesAt = 2;

  static constexpr float value(const uint8_t* block, size_t i) {
    const int code = nibble(block[kCodesAt + i % 16], i >= 16);
    return load_f16(block) * static_cast<float>(Iq4Xs::level(code));
  }
};

}  // namespace spillway::formats
