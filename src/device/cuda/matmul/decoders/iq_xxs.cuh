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

__device__ constexpr auto kIq2Codebook = raised_codebook<formats::Iq2Xxs, 8>();
__device__ constexpr auto kIq3Codebook = raised_codebook<formats::Iq3Xxs, 4>();

// Four values, given their raised sizes and four bits of signs.
__device__ inline float4 sign_sizes(uint32_t sizes, uint32_t signs, float scale) {
  const uint32_t negative = signs * 0x00204081 & kEachByte;  // bit j moves to byte j
  return scale_bytes((sizes ^ negative * 127) + negative, scale, -scale * kCodebookZero);
}

// A group's i-th four values, given their raised sizes and its word of signs and scale.
__device__ inline float4 scale_sizes(uint32_t sizes, uint32_t word, size_t i, float unit) {
  const uint32_t stored = word >> i / 2 * 7 & 127;
  const uint32_t signs = i % 2 == 0 ? stored & 15 : stored >> 4 | (__popc(stored) & 1) << 3;
  return sign_sizes(sizes, signs, unit * static_cast<float>(word >> 27 | 1));
}

// In both formats a run is a group.
template <>
struct Decoder<formats::Iq2Xxs> : DecoderBase<32, 2> {
  using Format = formats::Iq2Xxs;

  Window<2> group;
  uint32_t block_scale;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 8 * Format::kBlockBytes);
    group.load(block + Format::kGroupsAt, run % 8 * 8);
    block_scale = row.two_bytes(block);
  }

  __device__ float4 quad(size_t i) const {
    const size_t entry = group[0] >> i / 2 * 8 & 255;
    return scale_sizes(kIq2Codebook[2 * entry + i % 2], group[1], i,
                       unpack_f16(block_scale).x * Format::kUnit);
  }
};

template <>
struct Decoder<formats::Iq3Xxs> : DecoderBase<32, 2> {
  using Format = formats::Iq3Xxs;

  Window<2> entries;
  Words<2> word_halves;
  uint32_t block_scale;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 8 * Format::kBlockBytes);
    const uint8_t* word = block + (Format::kWordsAt + size_t{run % 8} * 4);
    entries.load(block + Format::kEntriesAt, run % 8 * 8);
    word_halves = {row.two_bytes(word), row.two_bytes(word + 2)};
    block_scale = row.two_bytes(block);
  }

  __device__ float4 quad(size_t i) const {
    return scale_sizes(kIq3Codebook[entries[i / 4] >> i % 4 * 8 & 255],
                       word_halves[0] | word_halves[1] << 16, i,
                       unpack_f16(block_scale).x * Format::kUnit);
  }
};

}  // namespace spillway::cuda
