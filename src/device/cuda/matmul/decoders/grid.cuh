#pragma once

#include <cfloat>

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

// A cell of a grid of scales. Only an F32 one uses the second half.
struct GridCell {
  uint32_t first;
  uint32_t second;
  Encoding encoding;

  __device__ void load(const auto& row, uint32_t cell) {
    const Weights& matrix = row.matrix;
    encoding = matrix.grid_encoding;
    const uint8_t* from = matrix.scales +
                          size_t{row.index / matrix.block_rows} * matrix.grid_row_bytes +
                          size_t{cell} * bytes(encoding);
    if (encoding == Encoding::kUe8m0) {
      first = __ldg(from);
      second = 0;
    } else {
      first = row.two_bytes(from);
      second = row.two_bytes(from + 2);
    }
  }

  __device__ float value() const {
    const uint32_t bits = encoding == Encoding::kF32 ? first | second << 16 : first << 16;
    const float wide = encoding == Encoding::kUe8m0 ? unpack_ue8m0(first) : __uint_as_float(bits);
    const float half = unpack_f16(first).x;
    if (encoding == Weights::kNoGrid) return 1;
    return encoding == Encoding::kF16 ? half : wide;
  }

  __device__ static uint32_t bytes(Encoding type) {
    if (type == Encoding::kUe8m0) return 1;
    return type == Encoding::kF32 ? 4 : 2;
  }
};

// A run is 16 bytes of codes, none above 448, under one cell of a grid.
template <unsigned kValues>
struct GridDecoder : DecoderBase<kValues> {
  Words<4> codes;
  GridCell scale;

  // No run may straddle two cells.
  static bool accepts(const MatrixFormat& format) {
    const ScaleGrid& grid = format.grid;
    return grid.encoding != Encoding::kFp8 &&
           (grid.block_cols % kValues == 0 || grid.block_cols >= format.cols);
  }

  // Scales have any size. This puts the row's largest value near the top of F16, and leaves the
  // codes exact where a row has one scale.
  __device__ static float unit(const Weights& matrix, uint32_t row) {
    float largest = matrix.grid_encoding == Weights::kNoGrid ? 1 : 0;
    for (uint32_t i = 0; i < matrix.grid_row_bytes / GridCell::bytes(matrix.grid_encoding); ++i) {
      GridCell cell;
      cell.load(RowReader<false>{matrix, row}, i);
      largest = fmaxf(largest, fabsf(cell.value()));
    }
    return fmaxf(largest / 128, FLT_MIN);
  }

  __device__ void load(const auto& row, uint32_t run) {
    row.read(run * sizeof(codes), codes);
    scale.load(row, run * kValues / row.matrix.block_cols);
  }
};

}  // namespace spillway::cuda
