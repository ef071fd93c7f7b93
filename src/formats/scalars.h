#pragma once

#include <bit>
#include <cstdint>

// The number types that encodings are made of. Everything under formats/ is constexpr and reads
// bytes at any alignment, so that device code can call it too, given its own copy of any codebook.
namespace spillway::formats {

constexpr uint16_t load_u16(const uint8_t* bytes) { return bytes[0] | bytes[1] << 8; }

constexpr uint32_t load_u32(const uint8_t* bytes) {
  return load_u16(bytes) | uint32_t{load_u16(bytes + 2)} << 16;
}

constexpr float load_f32(const uint8_t* bytes) { return std::bit_cast<float>(load_u32(bytes)); }

constexpr float load_bf16(const uint8_t* bytes) {
  return std::bit_cast<float>(uint32_t{load_u16(bytes)} << 16);
}

constexpr float from_f16(uint16_t bits) {
  const uint32_t rest = bits & 0x7FFFU;
  auto magnitude = std::bit_cast<float>((rest << 13) + ((127U - 15U) << 23));
  if (rest < 0x0400) magnitude = static_cast<float>(rest) * 0x1p-24F;
  if (rest >= 0x7C00) magnitude = std::bit_cast<float>(rest << 13 | 0x7F800000U);
  return bits == rest ? magnitude : -magnitude;
}

constexpr float load_f16(const uint8_t* bytes) { return from_f16(load_u16(bytes)); }

// The low or high four bits of a byte.
constexpr int nibble(uint8_t byte, bool high) { return high ? byte >> 4 : byte & 15; }

}  // namespace spillway::formats
