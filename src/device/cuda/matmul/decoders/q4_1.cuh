#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Q41> : DecoderBase<32, 2> {
  using Format = formats::Q41;

  Window<4> codes;
  uint32_t scale;
  uint32_t minimum;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt);
    scale = row.two_bytes(block);
    minimum = row.two_bytes(block + Format::kMinimumAt);
  }

  __device__ float4 quad(size_t i) const {
    return scale_bytes_from(byte_fields<4>(codes[i % 4], i / 4 * 4), unpack_f16(scale).x,
                            unpack_f16(minimum).x);
  }
};

}  // namespace spillway::cuda
