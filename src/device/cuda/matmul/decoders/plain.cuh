#pragma once

#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::F32> : DecoderBase<16> {
  static constexpr Operand kOperand = Operand::kF32;

  Words<16> words;

  __device__ void load(const auto& row, uint32_t run) {
    row.read_floats(run * sizeof(words), words);
  }

  __device__ float4 quad(size_t i) const {
    return {__uint_as_float(words[4 * i]), __uint_as_float(words[4 * i + 1]),
            __uint_as_float(words[4 * i + 2]), __uint_as_float(words[4 * i + 3])};
  }
};

// Tensor cores take these as they lie.
struct HalfDecoder : DecoderBase<16> {
  Words<8> words;

  __device__ void load(const auto& row, uint32_t run) {
    row.read_floats(run * sizeof(words), words);
  }
  __device__ uint2 operands(size_t i) const { return {words[2 * i], words[2 * i + 1]}; }
};

template <>
struct Decoder<formats::F16> : HalfDecoder {
  __device__ float4 quad(size_t i) const {
    const float2 first = unpack_f16(words[2 * i]);
    const float2 second = unpack_f16(words[2 * i + 1]);
    return {first.x, first.y, second.x, second.y};
  }
};

template <>
struct Decoder<formats::Bf16> : HalfDecoder {
  static constexpr Operand kOperand = Operand::kBf16;

  __device__ float4 quad(size_t i) const {
    const uint2 pairs = operands(i);
    return {__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xFFFF0000),
            __uint_as_float(pairs.y << 16), __uint_as_float(pairs.y & 0xFFFF0000)};
  }
};

}  // namespace spillway::cuda
