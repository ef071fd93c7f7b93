#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Iq4Nl> : DecoderBase<32, 2, Operand::kInt8> {
  using Format = formats::Iq4Nl;

  Window<4> codes;
  uint32_t scale;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run * Format::kBlockBytes);
    codes.load(block + Format::kCodesAt);
    scale = row.two_bytes(block);
  }

  __device__ uint32_t raised(size_t i) const {
    constexpr uint4 kTable = raised_table(formats::Iq4Xs::level, 128);
    return look_up_strided(kTable, codes[i % 4], i / 4);
  }
  __device__ uint32_t bytes(size_t i) const { return lower_bytes(raised(i), 128); }
  __device__ float byte_scale() const { return unpack_f16(scale).x; }
  __device__ float4 quad(size_t i) const {
    return scale_bytes_precisely<8>(raised(i), byte_scale(), 128);
  }
};

}  // namespace spillway::cuda
