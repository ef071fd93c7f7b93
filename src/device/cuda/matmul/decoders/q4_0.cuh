#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Q40> : DecoderBase<32, 2, Operand::kInt8> {
  using Format = formats::Q40;

  Window<4> codes;
  uint32_t scale_bits;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt);
    scale_bits = row.two_bytes(block);
  }

  __device__ uint32_t raised(size_t i) const { return byte_fields<4>(codes[i % 4], i / 4 * 4); }
  __device__ uint32_t bytes(size_t i) const { return lower_bytes(raised(i), Format::kZero); }
  __device__ float byte_scale() const { return unpack_f16(scale_bits).x; }
  __device__ float4 quad(size_t i) const {
    return scale_bytes(raised(i), byte_scale(), -Format::kZero * byte_scale());
  }
};

}  // namespace spillway::cuda
