#pragma once

#include <cfloat>

#include "device/cuda/matmul/bits.cuh"
#include "device/cuda/matmul/decoder.cuh"

namespace spillway::cuda {

template <>
struct Decoder<formats::Fp8> : DecoderBase<16> {
  // A cell of the grid. Only an F32 one uses the second half.
  struct Scale {
    uint32_t first;
    uint32_t second;
    Encoding encoding;

    __device__ void load(const auto& row, uint32_t cell) {
      const Weights& matrix = row.matrix;
      encoding = matrix.grid_encoding;
      const uint8_t* from = matrix.scales +
                            size_t{row.index / matrix.block_rows} * matrix.grid_row_bytes +
                            size_t{cell} * bytes(encoding);
      first = row.two_bytes(from);
      second = row.two_bytes(from + 2);
    }

    __device__ float value() const {
      const uint32_t bits = encoding == Encoding::kF32 ? first | second << 16 : first << 16;
      const float half = unpack_f16(first).x;
      return encoding == Encoding::kF16 ? half : __uint_as_float(bits);
    }

    __device__ static uint32_t bytes(Encoding type) { return type == Encoding::kF32 ? 4 : 2; }
  };

  Words<4> codes;
  Scale scale;

  // No run may straddle two cells.
  static bool accepts(const MatrixFormat& format) {
    const ScaleGrid& grid = format.grid;
    return format.has_grid() && grid.encoding != Encoding::kFp8 &&
           (grid.block_cols % kRun == 0 || grid.block_cols >= format.cols);
  }

  // Scales have any size. This puts the row's largest value near the top of F16, and leaves the
  // codes exact where a row has one scale.
  __device__ static float unit(const Weights& matrix, uint32_t row) {
    float largest = 0;
    for (uint32_t i = 0; i < matrix.grid_row_bytes / Scale::bytes(matrix.grid_encoding); ++i) {
      Scale cell;
      cell.load(RowReader<false>{matrix, row}, i);
      largest = fmaxf(largest, fabsf(cell.value()));
    }
    return fmaxf(largest / 128, FLT_MIN);
  }

  __device__ void load(const auto& row, uint32_t run) {
    row.read(run * kRun, codes);
    scale.load(row, run * kRun / row.matrix.block_cols);
  }

  __device__ float4 quad(size_t i) const {
    const float factor = scale.value() * formats::Fp8::kOverHalf;
    const float2 first = unpack_fp8(codes[i], 0);
    const float2 second = unpack_fp8(codes[i], 1);
    return {first.x * factor, first.y * factor, second.x * factor, second.y * factor};
  }
};

}  // namespace spillway::cuda
