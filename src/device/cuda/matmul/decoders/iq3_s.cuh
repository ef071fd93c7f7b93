#pragma once

#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/codebook.cuh"

namespace spillway::cuda {

__device__ constexpr auto kIq3SCodebook = raised_codebook<formats::Iq3S, 4>();

// A run is half of the 32 values that share a scale.
template <>
struct Decoder<formats::Iq3S> : DecoderBase<16, 2> {
  using Format = formats::Iq3S;

  Words<2> entries;
  uint32_t high_bits;
  uint32_t signs;
  uint32_t multiples;
  uint32_t block_scale;
  uint32_t place;  // in the block

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 16 * Format::kBlockBytes);
    place = run % 16;
    const uint8_t* first = block + Format::kEntriesAt + size_t{place} * 4;
    entries = {row.two_bytes(first), row.two_bytes(first + 2)};
    high_bits = __ldg(block + Format::kHighBitsAt + place / 2);
    signs = row.two_bytes(block + Format::kSignsAt + size_t{place} * 2);
    multiples = __ldg(block + Format::kGroupScalesAt + place / 4);
    block_scale = row.two_bytes(block);
  }

  __device__ float4 quad(size_t i) const {
    const size_t entry = (entries[i / 2] >> i % 2 * 8 & 255) | (high_bits >> place % 2 * 4 >> i & 1)
                                                                   << 8;
    const auto multiple = static_cast<float>((multiples >> place / 2 % 2 * 4 & 15) * 2 + 1);
    return sign_sizes(kIq3SCodebook[entry], signs >> 4 * i & 15,
                      unpack_f16(block_scale).x * multiple);
  }
};

}  // namespace spillway::cuda
