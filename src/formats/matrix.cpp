#include "formats/matrix.h"

#include <algorithm>

#include "base/error.h"

namespace spillway {

void decode_row(const Matrix& matrix, size_t row, std::span<float> out) {
  const MatrixFormat& format = matrix.format;
  require(row < format.rows && out.size() == format.cols, "decode_row: wrong shape");

  visit_encoding(format.encoding, [&]<typename Format>(Format) {
    const uint8_t* block = matrix.row_codes(row);
    for (size_t col = 0; col < out.size(); col += Format::kBlockValues) {
      for (size_t i = 0; i < Format::kBlockValues; ++i) out[col + i] = Format::value(block, i);
      block += Format::kBlockBytes;
    }
  });
  if (!format.has_grid()) return;

  for (size_t col = 0; col < out.size(); col += format.grid.block_cols) {
    const float scale = matrix.grid_scale(row, col) * matrix.global_factor();
    const size_t count = std::min(format.grid.block_cols, out.size() - col);
    for (float& value : out.subspan(col, count)) value *= scale;
  }
}

}  // namespace spillway
