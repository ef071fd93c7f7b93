#pragma once

#include <cstddef>

#include "formats/q4_k.h"

namespace spillway::formats {

// ggml's Q5_K: Q4_K with a fifth bit, which for code j of group g is bit g of byte j.
struct Q5K {
  static constexpr const char* kName = "Q5_K";
  static constexpr uint32_t kGgmlType = 13;
  static constexpr size_t kBlockValues = 256;
  static constexpr size_t kBlockBytes = 176;
  static constexpr size_t kHighBitsAt = 16;
  static constexpr size_t kCodesAt = 48;

  static constexpr float value(const uint8_t* block, size_t i) {
    const int high = block[kHighBitsAt + i % 32] >> (i / 32) & 1;
    return Q4K::scale_code(block, i / 32, Q4K::code(block + kCodesAt, i) | high << 4);
  }
};

}  // namespace spillway::formats
