#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

inline constexpr int kE2m1Zero = formats::Nvfp4::doubled(7);

// Twice the values of the e2m1 codes, raised so that none is negative.
__device__ inline uint4 e2m1_table() {
  constexpr uint4 kTable = raised_table(formats::Nvfp4::doubled, kE2m1Zero);
  return kTable;
}

// `scale` times the values of four codes, given their entries in that table.
__device__ inline float4 scale_e2m1(uint32_t entries, float scale) {
  return scale_bytes(entries, scale / 2, -kE2m1Zero / 2.0F * scale);
}

// A run is two blocks. A code times its scale is exact in F16.
template <>
struct Decoder<formats::Nvfp4> : DecoderBase<32> {
  using Format = formats::Nvfp4;

  Words<4> codes;
  uint32_t scales;

  static bool accepts(const MatrixFormat& format) {
    return format.grid == ScaleGrid{Encoding::kFp8, 1, Format::kBlockValues} &&
           format.rows * format.grid_row_bytes() < UINT32_MAX;
  }

  __device__ void load(const auto& row, uint32_t run) {
    row.read(run * sizeof(codes), codes);
    scales = row.two_bytes(row.matrix.scales + (row.index * row.matrix.grid_row_bytes + run * 2));
  }

  __device__ float4 quad(size_t i) const {
    const float2 both = unpack_fp8(scales, 0);
    const float scale = (i < 4 ? both.x : both.y) * formats::Fp8::kOverHalf;
    return scale_e2m1(look_up(e2m1_table(), codes[i / 2], i % 2), scale);
  }
};

}  // namespace spillway::cuda
