#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

__device__ constexpr auto kIq1Codebook = formats::Iq1S::kCodebook;

// The first or last four values of an entry of IQ1_S or IQ1_M.
__device__ inline float4 scale_iq1(uint32_t entry, size_t half, bool negative_delta, float scale) {
  using formats::Iq1S;
  return scale_bytes_precisely(
      spread_pairs(kIq1Codebook[entry] >> 8 * half & 255), scale,
      negative_delta ? Iq1S::kZero + Iq1S::kDelta : Iq1S::kZero - Iq1S::kDelta);
}

// Counted in deltas, the values of both are whole multiples of an F16.
template <unsigned kValues>
struct Iq1Decoder : DecoderBase<kValues, 2> {
  __device__ static float unit(const Weights& /*matrix*/, uint32_t /*row*/) {
    return formats::Iq1S::kDelta;
  }
};

// A run is the 32 values that share a scale.
template <>
struct Decoder<formats::Iq1S> : Iq1Decoder<32> {
  using Format = formats::Iq1S;

  Words<2> entries;
  uint32_t bits;
  uint32_t block_scale;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 8 * Format::kBlockBytes);
    const size_t group = run % 8;
    const uint8_t* first = block + Format::kEntriesAt + 4 * group;
    entries = {row.two_bytes(first), row.two_bytes(first + 2)};
    bits = row.two_bytes(block + Format::kHighBitsAt + 2 * group);
    block_scale = row.two_bytes(block);
  }

  __device__ float4 quad(size_t i) const {
    const uint32_t entry = (entries[i / 4] >> i / 2 % 2 * 8 & 255) | (bits >> i / 2 * 3 & 7) << 8;
    const auto multiple = static_cast<float>((bits >> 12 & 7) * 2 + 1);
    return scale_iq1(entry, i % 2, bits >= 0x8000, unpack_f16(block_scale).x * multiple);
  }
};

}  // namespace spillway::cuda
