#include "formats/matrix.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace spillway {

MatrixParts MatrixParts::sizes_of(const MatrixFormat& format) {
  MatrixParts sizes{format.rows * format.row_bytes()};
  if (format.has_grid()) {
    sizes.scales = ceil_div(format.rows, format.grid.block_rows) * format.grid_row_bytes();
  }
  if (format.global != GlobalScale::kNone) sizes.global_scale = sizeof(float);
  return sizes;
}

void decode(const Matrix& matrix, size_t row, size_t col, std::span<float> out) {
  const MatrixFormat& format = matrix.format;
  require(row < format.rows && col + out.size() <= format.cols, "decode: outside the matrix");

  visit_encoding(format.encoding, [&]<typename Format>(Format) {
    const uint8_t* block = matrix.row_codes(row) + encoded_bytes(format.encoding, col);
    for (size_t at = 0; at < out.size(); at += Format::kBlockValues) {
      // The results cannot overlap a copy, so its scales are decoded once for all its values.
      std::array<uint8_t, Format::kBlockBytes> copy;
      std::copy_n(block, copy.size(), copy.begin());
      for (size_t i = 0; i < Format::kBlockValues; ++i) out[at + i] = Format::value(copy.data(), i);
      block += Format::kBlockBytes;
    }
  });
  if (!format.has_grid() && format.global == GlobalScale::kNone) return;

  const size_t width = format.has_grid() ? format.grid.block_cols : out.size();
  for (size_t at = 0; at < out.size(); at += width) {
    const float cell = format.has_grid() ? matrix.grid_scale(row, col + at) : 1;
    const float scale = cell * matrix.global_factor();
    const size_t count = std::min(width, out.size() - at);
    for (float& value : out.subspan(at, count)) value *= scale;
  }
}

}  // namespace spillway
