#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is the 16 values that share a scale.
template <>
struct Decoder<formats::Q6K> : DecoderBase<16, 2> {
  using Format = formats::Q6K;

  Window<4> low;
  Window<4> high;
  uint32_t block_scale;
  uint32_t run_scale;
  uint32_t quarter;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 16 * Format::kBlockBytes);
    const uint32_t half = run / 8 % 2;
    quarter = run / 2 % 4;
    low.load(block, half * 64 + run % 4 * kRun);
    high.load(block, uint32_t{Format::kHighBitsAt} + half * 32 + run % 2 * kRun);
    block_scale = row.two_bytes(block + Format::kScaleAt);
    run_scale = __ldg(block + Format::kGroupScalesAt + run % 16);
  }

  __device__ float4 quad(size_t i) const {
    const float scale =
        unpack_f16(block_scale).x * static_cast<float>(static_cast<int8_t>(run_scale));
    const uint32_t codes =
        byte_fields<4>(low[i], quarter / 2 * 4) | byte_fields<2>(high[i], quarter * 2) << 4;
    return scale_bytes(codes, scale, -Format::kZero * scale);
  }
};

}  // namespace spillway::cuda
