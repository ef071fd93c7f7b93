#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is a group.
template <>
struct Decoder<formats::Iq4Xs> : DecoderBase<32, 2, Operand::kInt8> {
  using Format = formats::Iq4Xs;

  Window<4> codes;
  uint32_t block_scale;
  uint32_t low_scales;
  uint32_t high_scales;
  uint32_t group;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 8 * Format::kBlockBytes);
    group = run % 8;
    codes.load(block, uint32_t{Format::kCodesAt} + group * 16);
    block_scale = row.two_bytes(block);
    low_scales = __ldg(block + Format::kLowScalesAt + group / 2);
    high_scales = row.two_bytes(block + Format::kHighScalesAt);
  }

  __device__ uint32_t raised(size_t i) const {
    constexpr uint4 kTable = raised_table(Format::level, 128);
    return look_up_strided(kTable, codes[i % 4], i / 4);
  }
  __device__ uint32_t bytes(size_t i) const { return lower_bytes(raised(i), 128); }
  __device__ float byte_scale() const {
    const uint32_t multiple = (low_scales >> group % 2 * 4 & 15) | (high_scales >> group * 2 & 3)
                                                                       << 4;
    return unpack_f16(block_scale).x * (static_cast<float>(multiple) - Format::kScaleZero);
  }
  __device__ float4 quad(size_t i) const {
    return scale_bytes_precisely<8>(raised(i), byte_scale(), 128);
  }
};

}  // namespace spillway::cuda
