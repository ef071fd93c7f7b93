#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/q5_0.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Q51> : FiveBitDecoder<formats::Q51> {
  using Format = formats::Q51;

  uint32_t minimum;

  __device__ void load(const auto& row, uint32_t run) {
    FiveBitDecoder::load(row, run);
    minimum = row.two_bytes(row.codes(run / 2 * Format::kBlockBytes) + Format::kMinimumAt);
  }

  __device__ float4 quad(size_t i) const {
    return scale_bytes_from(codes(i), unpack_f16(scale_bits).x, unpack_f16(minimum).x);
  }
};

}  // namespace spillway::cuda
