#pragma once

#include <cstddef>
#include <cstdint>

#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/matmul.cuh"

namespace spillway::cuda {

// Inputs as tensor cores take them: 16-bit numbers, in units of a power of two for each row.
struct Operands {
  // Rows are filled with zeros up to a multiple of this.
  static constexpr size_t kPadding = 128;
  static constexpr unsigned kChunkValues = sizeof(uint4) / 2;

  uint4* chunks;
  float* units;
  uint32_t width;
  uint32_t row_chunks;
};

Operands make_operands(CudaDevice& device, const Inputs& inputs, Operand type, uint8_t* scratch);

}  // namespace spillway::cuda
