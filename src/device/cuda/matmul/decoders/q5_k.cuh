#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/q4_k.cuh"

namespace spillway::cuda {

// A run is half a group.
template <>
struct Decoder<formats::Q5K> : KScalesDecoder<16> {
  using Format = formats::Q5K;

  Words<4> low;
  Words<4> high;

  __device__ void load(const auto& row, uint32_t run) {
    const uint32_t block = run / 16 * Format::kBlockBytes;
    const uint32_t half = run % 2 * kRun;
    group = run / 2 % 8;
    row.read(block, head);
    row.read(block + uint32_t{Format::kCodesAt} + group / 2 * 32 + half, low);
    row.read(block + Format::kHighBitsAt + half, high);
  }

  __device__ uint32_t bytes(size_t i) const {
    return byte_fields<4>(low[i], group % 2 * 4) | byte_fields<1>(high[i], group) << 4;
  }
  __device__ float4 quad(size_t i) const {
    return scale_bytes(bytes(i), byte_scale(), byte_offset());
  }
};

}  // namespace spillway::cuda
