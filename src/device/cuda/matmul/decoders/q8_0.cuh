#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is half a block.
template <>
struct Decoder<formats::Q80> : DecoderBase<16, 2, Operand::kInt8> {
  using Format = formats::Q80;

  Window<4> codes;
  uint32_t scale_bits;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 2 * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt, run % 2 * kRun);
    scale_bits = row.two_bytes(block);
  }

  __device__ uint32_t bytes(size_t i) const { return codes[i]; }
  __device__ float byte_scale() const { return unpack_f16(scale_bits).x; }
  __device__ float4 quad(size_t i) const {
    return scale_bytes<8>(bytes(i) ^ 128 * kEachByte, byte_scale(), -128 * byte_scale());
  }
};

}  // namespace spillway::cuda
