#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/grid.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Int4> : GridDecoder<32> {
  __device__ float4 quad(size_t i) const {
    const uint32_t bytes =
        __byte_perm(byte_fields<4>(codes[i / 2], 0), byte_fields<4>(codes[i / 2], 4),
                    i % 2 == 0 ? 0x5140 : 0x7362);
    return scale_bytes_precisely(bytes, scale.value(), formats::Int4::kZero);
  }
};

template <>
struct Decoder<formats::Int8> : GridDecoder<16> {
  __device__ float4 quad(size_t i) const {
    return scale_bytes_precisely<8>(codes[i] ^ 128 * kEachByte, scale.value(), 128);
  }
};

}  // namespace spillway::cuda
