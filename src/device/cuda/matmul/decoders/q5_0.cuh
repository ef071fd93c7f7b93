#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is half a block of Q5_0 or Q5_1.
template <typename Format>
struct FiveBitDecoder : DecoderBase<16, 2> {
  Window<4> low;
  uint32_t high;
  uint32_t scale_bits;
  uint32_t half;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 2 * Format::kBlockBytes);
    half = run % 2;
    low.load(block + Format::kCodesAt);
    high = row.two_bytes(block + Format::kHighBitsAt + size_t{half} * 2);
    scale_bits = row.two_bytes(block);
  }

  __device__ uint32_t codes(size_t i) const {
    return byte_fields<4>(low[i], half * 4) | spread_bits(high >> 4 * i & 15) << 4;
  }
};

template <>
struct Decoder<formats::Q50> : FiveBitDecoder<formats::Q50> {
  __device__ float4 quad(size_t i) const {
    const float scale = unpack_f16(scale_bits).x;
    return scale_bytes(codes(i), scale, -formats::Q50::kZero * scale);
  }
};

}  // namespace spillway::cuda
