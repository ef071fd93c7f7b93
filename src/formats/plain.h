#pragma once

#include <cstddef>

#include "formats/scalars.h"

// Floating-point values with no scale.
namespace spillway::formats {

struct F32 {
  static constexpr const char* kName = "F32";
  static constexpr uint32_t kGgmlType = 0;
  static constexpr size_t kBlockValues = 1;
  static constexpr size_t kBlockBytes = 4;
  static constexpr float value(const uint8_t* block, size_t /*i*/) { return load_f32(block); }
};

struct F16 {
  static constexpr const char* kName = "F16";
  static constexpr uint32_t kGgmlType = 1;
  static constexpr size_t kBlockValues = 1;
  static constexpr size_t kBlockBytes = 2;
  static constexpr float value(const uint8_t* block, size_t /*i*/) { return load_f16(block); }
};

struct Bf16 {
  static constexpr const char* kName = "BF16";
  static constexpr uint32_t kGgmlType = 30;
  static constexpr size_t kBlockValues = 1;
  static constexpr size_t kBlockBytes = 2;
  static constexpr float value(const uint8_t* block, size_t /*i*/) { return load_bf16(block); }
};

}  // namespace spillway::formats
