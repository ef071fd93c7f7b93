#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A run is a group.
template <>
struct Decoder<formats::Q2K> : DecoderBase<16, 2> {
  using Format = formats::Q2K;

  Window<4> codes;
  uint32_t scale_unit;
  uint32_t minimum_unit;
  uint32_t multiples;
  uint32_t quarter;

  __device__ void load(const auto& row, uint32_t run) {
    const uint8_t* block = row.codes(run / 16 * Format::kBlockBytes);
    quarter = run / 2 % 4;
    codes.load(block, uint32_t{Format::kCodesAt} + run / 8 % 2 * 32 + run % 2 * kRun);
    scale_unit = row.two_bytes(block + Format::kUnitsAt);
    minimum_unit = row.two_bytes(block + Format::kUnitsAt + 2);
    multiples = __ldg(block + run % 16);
  }

  __device__ float4 quad(size_t i) const {
    return scale_bytes_from(byte_fields<2>(codes[i], quarter * 2),
                            unpack_f16(scale_unit).x * static_cast<float>(multiples & 15),
                            -unpack_f16(minimum_unit).x * static_cast<float>(multiples >> 4));
  }
};

}  // namespace spillway::cuda
