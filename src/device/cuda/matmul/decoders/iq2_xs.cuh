#pragma once

#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/codebook.cuh"

namespace spillway::cuda {

__device__ constexpr auto kIq2XsCodebook = raised_codebook<formats::Iq2Xs, 8>();

// A run is the 16 values that share a scale.
template <>
struct Decoder<formats::Iq2Xs> : DecoderBase<16, 2> {
  using Format = formats::Iq2Xs;

  Words<2> entries;
  uint32_t multiples;
  uint32_t block_scale;
  uint32_t shift;  // to the run's nibble of `multiples`

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 16 * Format::kBlockBytes);
    const size_t group = run % 16;
    const uint8_t* first = block + Format::kEntriesAt + 4 * group;
    shift = run % 2 * 4;
    entries = {row.two_bytes(first), row.two_bytes(first + 2)};
    multiples = __ldg(block + Format::kGroupScalesAt + group / 2);
    block_scale = row.two_bytes(block);
  }

  __device__ float4 quad(size_t i) const {
    const size_t entry = entries[i / 2] & 511;
    const auto multiple = static_cast<float>((multiples >> shift & 15) * 2 + 1);
    return sign_sizes(kIq2XsCodebook[2 * entry + i % 2], four_signs(entries[i / 2] >> 9, i % 2),
                      unpack_f16(block_scale).x * Format::kUnit * multiple);
  }
};

}  // namespace spillway::cuda
