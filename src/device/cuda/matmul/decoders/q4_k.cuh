#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// The values of four codes of a group, given the 16 bytes that open a Q4_K or Q5_K block.
__device__ inline float4 scale_k_codes(const Words<4>& head, uint32_t group, uint32_t codes) {
  const uint32_t first = head[1] >> group % 4 * 8;
  const uint32_t second = head[2] >> group % 4 * 8;
  const uint32_t third = head[3] >> group % 4 * 8;
  const uint32_t scale = group < 4 ? first & 63 : (third & 15) | (first >> 2 & 48);
  const uint32_t minimum = group < 4 ? second & 63 : (third >> 4 & 15) | (second >> 2 & 48);
  const float2 units = unpack_f16(head[0]);
  return scale_bytes(codes, units.x * static_cast<float>(scale),
                     -units.y * static_cast<float>(minimum));
}

// A run is a group.
template <>
struct Decoder<formats::Q4K> : DecoderBase<32> {
  using Format = formats::Q4K;

  Words<4> head;
  Words<8> codes;
  uint32_t group;

  __device__ void load(const auto& row, uint32_t run) {
    const uint32_t block = run / 8 * Format::kBlockBytes;
    group = run % 8;
    row.read(block, head);
    row.read(block + uint32_t{Format::kCodesAt} + group / 2 * 32, codes);
  }

  __device__ float4 quad(size_t i) const {
    return scale_k_codes(head, group, byte_fields<4>(codes[i], group % 2 * 4));
  }
};

}  // namespace spillway::cuda
