#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// The scales of one group of a Q4_K or Q5_K block.
template <unsigned kValues>
struct KScalesDecoder : DecoderBase<kValues, 16, Operand::kInt8> {
  Words<4> head;  // which opens the block
  uint32_t group;

  __device__ float byte_scale() const { return unpack_f16(head[0]).x * multiple(head[1], 0); }
  __device__ float byte_offset() const { return -unpack_f16(head[0]).y * multiple(head[2], 4); }

 private:
  // The last four groups have their low bits in the nibble at `shift` of the last word's bytes.
  __device__ float multiple(uint32_t word, uint32_t shift) const {
    const uint32_t first = word >> group % 4 * 8;
    const uint32_t last = head[3] >> group % 4 * 8;
    return static_cast<float>(group < 4 ? first & 63 : (last >> shift & 15) | (first >> 2 & 48));
  }
};

// A run is a group.
template <>
struct Decoder<formats::Q4K> : KScalesDecoder<32> {
  using Format = formats::Q4K;

  Words<8> codes;

  __device__ void load(const auto& row, uint32_t run) {
    const uint32_t block = run / 8 * Format::kBlockBytes;
    group = run % 8;
    row.read(block, head);
    row.read(block + uint32_t{Format::kCodesAt} + group / 2 * 32, codes);
  }

  __device__ uint32_t bytes(size_t i) const { return byte_fields<4>(codes[i], group % 2 * 4); }
  __device__ float4 quad(size_t i) const {
    return scale_bytes(bytes(i), byte_scale(), byte_offset());
  }
};

}  // namespace spillway::cuda
