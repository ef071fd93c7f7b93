#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

#include "formats/matrix.h"

// What the matrix kernels are told: small enough for arguments, and with nothing left that takes a
// 64-bit division.
namespace spillway::cuda {

struct Weights {
  // As grid_encoding, which is never one that has scales of its own: every cell is 1.
  static constexpr Encoding kNoGrid = Encoding::kQ8_0;

  const uint8_t* codes;
  const uint8_t* scales;
  const uint8_t* global_scale;
  uint32_t row_bytes;
  uint32_t grid_row_bytes;
  uint32_t block_rows;
  uint32_t block_cols;
  Encoding grid_encoding;
  GlobalScale global;

  __device__ float global_factor() const {
    if (global == GlobalScale::kNone) return 1;
    const float scale = formats::load_f32(global_scale);
    return global == GlobalScale::kMultiplies ? scale : 1 / scale;
  }
};

// A thread works on pairs of rows, one from each side. If the task is gated, the sides are a gate
// and an up matrix, and a pair makes one result. Otherwise both sides are the same matrix.
struct Task {
  std::array<Weights, 2> sides;
  float* out;
  size_t out_stride;
  uint32_t first_row;  // of a tile's group
  uint32_t rows;       // in each group
  uint32_t first_input;
  uint32_t inputs;
  float limit;
  bool gated;
  bool aligned;  // as the decoder likes, with rows of whole runs
  Encoding encoding;
  uint32_t width;  // of an input

  constexpr uint32_t pairs() const { return gated ? rows : (rows + 1) / 2; }
};

}  // namespace spillway::cuda
