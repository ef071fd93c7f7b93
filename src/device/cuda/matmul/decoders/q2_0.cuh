#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is half a block.
template <>
struct Decoder<formats::Q20> : DecoderBase<32, 2> {
  using Format = formats::Q20;

  Window<2> codes;
  uint32_t scale_bits;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 2 * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt, run % 2 * 8);
    scale_bits = row.two_bytes(block);
  }

  __device__ float4 quad(size_t i) const {
    const float scale = unpack_f16(scale_bits).x;
    return scale_bytes(spread_pairs(codes[i / 4] >> i % 4 * 8 & 255), scale,
                       -Format::kZero * scale);
  }
};

}  // namespace spillway::cuda
