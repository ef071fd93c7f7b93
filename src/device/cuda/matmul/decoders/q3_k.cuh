#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is the 16 values that share a scale.
template <>
struct Decoder<formats::Q3K> : DecoderBase<16, 2> {
  using Format = formats::Q3K;

  Window<4> low;
  Window<4> high;
  uint32_t block_scale;
  uint32_t low_scales;
  uint32_t high_scales;
  uint32_t group;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 16 * Format::kBlockBytes);
    group = run % 16;
    low.load(block, uint32_t{Format::kCodesAt} + group / 8 * 32 + group % 2 * kRun);
    high.load(block, group % 2 * kRun);
    block_scale = row.two_bytes(block + Format::kScaleAt);
    low_scales = __ldg(block + Format::kGroupScalesAt + group % 8);
    high_scales = __ldg(block + Format::kGroupScalesAt + 8 + group % 4);
  }

  __device__ float4 quad(size_t i) const {
    const uint32_t multiple =
        (low_scales >> group / 8 * 4 & 15) | (high_scales >> group / 4 * 2 & 3) << 4;
    const float scale =
        unpack_f16(block_scale).x * (static_cast<float>(multiple) - Format::kScaleZero);
    const uint32_t codes =
        byte_fields<2>(low[i], group / 2 % 4 * 2) | byte_fields<1>(high[i], group / 2) << 2;
    return scale_bytes(codes, scale, -Format::kZero * scale);
  }
};

}  // namespace spillway::cuda
