#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Q40> : DecoderBase<32, 2> {
  using Format = formats::Q40;

  Window<4> codes;
  uint32_t scale_bits;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt);
    scale_bits = row.two_bytes(block);
  }

  __device__ float4 quad(size_t i) const {
    const float scale = unpack_f16(scale_bits).x;
    return scale_bytes(byte_fields<4>(codes[i % 4], i / 4 * 4), scale, -Format::kZero * scale);
  }
};

}  // namespace spillway::cuda
