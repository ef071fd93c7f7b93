#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/nvfp4.cuh"

namespace spillway::cuda {

// A run is half a block. A code times its scale is exact in F16.
template <>
struct Decoder<formats::GgmlNvfp4> : DecoderBase<32, 2> {
  using Format = formats::GgmlNvfp4;

  Window<4> codes;
  uint32_t scales;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 2 * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt, run % 2 * 16);
    scales = row.two_bytes(block + size_t{run % 2} * 2);
  }

  __device__ float4 quad(size_t i) const {
    const float scale = unpack_fp8(Format::scale_as_fp8(scales >> i / 4 * 8), 0).x;
    return scale_e2m1(look_up_strided(e2m1_table(), codes[i / 4 * 2 + i % 2], i / 2 % 2),
                      scale * formats::Fp8::kOverHalf);
  }
};

}  // namespace spillway::cuda
