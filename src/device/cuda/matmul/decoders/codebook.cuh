#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// Raised by this, a value of either sign fits seven bits.
inline constexpr uint32_t kCodebookZero = 64;

// A codebook whose entries have kSizes sizes, as a byte for each, raised.
template <typename Format, size_t kSizes>
constexpr auto raised_codebook() {
  Words<Format::kCodebook.size() * kSizes / 4> words{};
  for (size_t i = 0; i < 4 * words.size(); ++i) {
    words[i / 4] |= (Format::size(i / kSizes, i % kSizes) + kCodebookZero) << i % 4 * 8;
  }
  return words;
}

// Four values, given their raised sizes and four bits of signs.
__device__ inline float4 sign_sizes(uint32_t sizes, uint32_t signs, float scale) {
  const uint32_t negative = spread_bits(signs);
  return scale_bytes((sizes ^ negative * 127) + negative, scale, -scale * kCodebookZero);
}

// The first or last four of eight signs, of which seven are stored.
__device__ inline uint32_t four_signs(uint32_t stored, size_t half) {
  return half == 0 ? stored & 15 : stored >> 4 | (__popc(stored) & 1) << 3;
}

// A group's i-th four values, given their raised sizes and its word of signs and scale.
__device__ inline float4 scale_sizes(uint32_t sizes, uint32_t word, size_t i, float unit) {
  const uint32_t signs = four_signs(word >> i / 2 * 7 & 127, i % 2);
  return sign_sizes(sizes, signs, unit * static_cast<float>(word >> 27 | 1));
}

}  // namespace spillway::cuda
