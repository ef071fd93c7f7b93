#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/cuda/matmul/decoder.cuh"
#include "device/cuda/matmul/matmul.cuh"

namespace spillway::cuda {

// 64 inputs of one row as 16-bit integers, each 256 * high + low in signed bytes. Its size is an
// odd number of chunks, so the same chunk of eight rows lies in different banks of shared memory.
struct IntegerSlice {
  static constexpr unsigned kGroupValues = 32;
  static constexpr unsigned kGroups = 2;
  static constexpr unsigned kValues = kGroups * kGroupValues;

  // The high bytes of 16 integers and then their low bytes, twice.
  std::array<std::array<uint4, 4>, kGroups> groups;
  // Of each group's integers, for weights that have an offset. They are there twice, since a cache
  // has to read a sector that is not written whole.
  std::array<std::array<float, kGroups>, 2> sums;
};

// Inputs as tensor cores take them: 16-bit numbers, with a unit for each row. Floats lie row by
// row. Integers lie in slices: the first of every row, then the second, and so on.
struct Operands {
  // Rows of floats are filled with zeros up to a multiple of this.
  static constexpr size_t kPadding = 128;
  static constexpr unsigned kChunkValues = sizeof(uint4) / 2;

  uint4* chunks;
  float* units;
  uint32_t rows;
  uint32_t width;
  uint32_t row_chunks;  // of floats

  __device__ IntegerSlice* slice(uint32_t index, uint32_t row) const {
    return reinterpret_cast<IntegerSlice*>(chunks) + (index * rows + row);
  }
};

Operands make_operands(CudaDevice& device, const Inputs& inputs, Operand type, uint8_t* scratch);

}  // namespace spillway::cuda
