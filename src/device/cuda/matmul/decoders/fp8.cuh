#pragma once

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/decoders/grid.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Fp8> : GridDecoder<16> {
  __device__ float4 quad(size_t i) const {
    const float factor = scale.value() * formats::Fp8::kOverHalf;
    const float2 first = unpack_fp8(codes[i], 0);
    const float2 second = unpack_fp8(codes[i], 1);
    return {first.x * factor, first.y * factor, second.x * factor, second.y * factor};
  }
};

}  // namespace spillway::cuda
