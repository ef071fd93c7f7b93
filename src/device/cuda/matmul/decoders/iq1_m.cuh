#pragma once

#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/iq1_s.cuh"

namespace spillway::cuda {

// A run is the 16 values that share a scale.
template <>
struct Decoder<formats::Iq1M> : Iq1Decoder<16> {
  using Format = formats::Iq1M;

  Window<2> scales;
  uint32_t entries;
  uint32_t high_bits;
  uint32_t group;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 16 * Format::kBlockBytes);
    group = run % 16;
    scales.load(block + Format::kGroupScalesAt);
    entries = row.two_bytes(block + size_t{group} * 2);
    high_bits = __ldg(block + Format::kHighBitsAt + group);
  }

  __device__ float4 quad(size_t i) const {
    const uint32_t first = scales[0];
    const uint32_t second = scales[1];
    const uint32_t field = (group < 8 ? first : second) >> (group / 4 % 2 * 16 + group % 4 * 3);
    const float scale =
        unpack_f16(Format::scale_bits(first, second)).x * static_cast<float>((field & 7) * 2 + 1);
    const uint32_t high = high_bits >> i / 2 * 4 & 15;
    return scale_iq1((entries >> i / 2 * 8 & 255) | (high & 7) << 8, i % 2, high >= 8, scale);
  }
};

}  // namespace spillway::cuda
