#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/nvfp4.cuh"

namespace spillway::cuda {

// A run is a block.
template <>
struct Decoder<formats::Mxfp4> : DecoderBase<32, 1, Operand::kInt8> {
  using Format = formats::Mxfp4;

  Window<4> codes;
  uint32_t scale;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt);
    scale = __ldg(block);
  }

  __device__ uint32_t raised(size_t i) const {
    return look_up_strided(e2m1_table(), codes[i % 4], i / 4);
  }
  __device__ uint32_t bytes(size_t i) const { return lower_bytes(raised(i), kE2m1Zero); }
  __device__ float byte_scale() const { return unpack_ue8m0(scale) / 2; }
  __device__ float4 quad(size_t i) const { return scale_e2m1(raised(i), unpack_ue8m0(scale)); }
};

}  // namespace spillway::cuda
