#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is two blocks. A code times its scale is exact in F16.
template <>
struct Decoder<formats::Nvfp4> : DecoderBase<32> {
  using Format = formats::Nvfp4;
  static constexpr int kZero = Format::doubled(7);

  Words<4> codes;
  uint32_t scales;

  static bool accepts(const MatrixFormat& format) {
    return format.grid == ScaleGrid{Encoding::kFp8, 1, Format::kBlockValues} &&
           format.rows * format.grid_row_bytes() < UINT32_MAX;
  }

  // Twice the values of four codes, raised so that none is negative.
  static constexpr uint32_t table_word(int first) {
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i) word |= (Format::doubled(first + i) + kZero) << 8 * i;
    return word;
  }

  __device__ void load(const auto& row, uint32_t run) {
    row.read(run * sizeof(codes), codes);
    scales = row.two_bytes(row.matrix.scales + (row.index * row.matrix.grid_row_bytes + run * 2));
  }

  __device__ float4 quad(size_t i) const {
    constexpr uint4 kTable{table_word(0), table_word(4), table_word(8), table_word(12)};
    const float2 both = unpack_fp8(scales, 0);
    const float scale = (i < 4 ? both.x : both.y) * (formats::Fp8::kOverHalf / 2);
    return scale_bytes(look_up(kTable, codes[i / 2], i % 2), scale, -kZero * scale);
  }
};

}  // namespace spillway::cuda
