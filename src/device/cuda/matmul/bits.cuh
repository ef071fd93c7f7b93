#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

#include "device/cuda/instructions.cuh"

// Turns codes into floats, four at a time and without the slow conversion from integers.
namespace spillway::cuda {

inline constexpr uint32_t kEachByte = 0x01010101;

// The field of kBits bits that starts at bit `first` of each byte.
template <unsigned kBits>
__device__ uint32_t byte_fields(uint32_t bytes, unsigned first) {
  return bytes >> first & ((1U << kBits) - 1) * kEachByte;
}

// Bit j of a nibble moves to the bottom of byte j.
__device__ inline uint32_t spread_bits(uint32_t nibble) { return nibble * 0x00204081 & kEachByte; }

// The same for the four pairs of bits in a byte.
__device__ inline uint32_t spread_pairs(uint32_t byte) {
  const uint32_t halves = byte | byte << 12;
  return byte_fields<2>(halves | halves << 6, 0);
}

// byte - zero, as signed bytes.
__device__ inline uint32_t lower_bytes(uint32_t bytes, uint32_t zero) {
  return (bytes + (128 - zero) * kEachByte) ^ 128 * kEachByte;
}

// scale * byte + offset, for bytes of kBits bits. Set into the mantissa of a power of two, a byte
// reads as their sum. The smaller that power, the more bits are left for the offset.
template <unsigned kBits = 7>
__device__ float4 scale_bytes(uint32_t bytes, float scale, float offset) {
  constexpr float kPower = kBits < 8 ? 0x1p7F : 0x1p15F;
  const float rest = fmaf(-kPower, scale, offset);
  const auto value = [&](uint32_t i) {
    const uint32_t order = kBits < 8 ? 0x7044 | i << 8 : 0x7404 | i << 4;
    return fmaf(__uint_as_float(__byte_perm(bytes, __float_as_uint(kPower), order)), scale, rest);
  };
  return {value(0), value(1), value(2), value(3)};
}

// scale * (byte - zero), for a scale with too many bits to take part in that sum unrounded.
template <unsigned kBits = 7>
__device__ float4 scale_bytes_precisely(uint32_t bytes, float scale, float zero) {
  const float4 values = scale_bytes<kBits>(bytes, 1, -zero);
  return {values.x * scale, values.y * scale, values.z * scale, values.w * scale};
}

// scale * byte + minimum. Inside scale_bytes the minimum would be rounded, at many times the size
// of the values.
__device__ inline float4 scale_bytes_from(uint32_t bytes, float scale, float minimum) {
  const float4 scaled = scale_bytes(bytes, scale, 0);
  return {scaled.x + minimum, scaled.y + minimum, scaled.z + minimum, scaled.w + minimum};
}

// A table for look_up: the values of the 16 codes, raised by `zero` so that none is negative.
constexpr uint4 raised_table(int (*value)(int), int zero) {
  std::array<uint32_t, 4> words{};
  for (int code = 0; code < 16; ++code) {
    words[code / 4] |= static_cast<uint32_t>(value(code) + zero) << code % 4 * 8;
  }
  return {words[0], words[1], words[2], words[3]};
}

// The bytes of a table that the four nibbles in one half of a word name.
__device__ inline uint32_t look_up(const uint4& table, uint32_t nibbles, unsigned half) {
  const uint32_t places = (nibbles & 0x77777777) >> 16 * half;
  const uint32_t choices = ((nibbles >> 1 & 0x44444444) | 0x32103210) >> 16 * half;
  return __byte_perm(__byte_perm(table.x, table.y, places), __byte_perm(table.z, table.w, places),
                     choices);
}

// The same for the low or the high nibble of each byte of a word.
__device__ inline uint32_t look_up_strided(const uint4& table, uint32_t nibbles, unsigned high) {
  return __byte_perm(look_up(table, nibbles, 0), look_up(table, nibbles, 1),
                     high == 0 ? 0x6420 : 0x7531);
}

// The first code reads as zero, and the last as infinity.
__device__ inline float unpack_ue8m0(uint32_t code) { return __uint_as_float(code << 23); }

// The two FP8 codes in one half of a word, over Fp8::kOverHalf.
__device__ inline float2 unpack_fp8(uint32_t codes, unsigned half) {
  const uint32_t spread = __byte_perm(codes, 0, half == 0 ? 0x1404 : 0x3424);
  return unpack_f16((spread & 0x80008000) | (spread >> 1 & 0x3F803F80));
}

}  // namespace spillway::cuda
