#include "models/loading/matrix_source.h"

namespace spillway {

StoredMatrix MatrixSource::stored_rows(size_t first, size_t count) const {
  const MatrixFormat& format = stored.format;
  StoredMatrix part = stored;
  part.format.rows = count;
  part.codes = stored.codes.slice(first * format.row_bytes(), count * format.row_bytes());
  if (!format.has_grid()) return part;
  const size_t first_block = first / format.grid.block_rows;
  const size_t blocks = ceil_div(first + count, format.grid.block_rows) - first_block;
  part.scales =
      stored.scales.slice(first_block * format.grid_row_bytes(), blocks * format.grid_row_bytes());
  return part;
}

std::optional<MatrixFormat> MatrixSource::format_as_copied() const {
  if (is_whole()) return stored.format;
  if (transposed || stored.format.grid.block_rows > 1) return std::nullopt;
  MatrixFormat format = stored.format;
  format.rows = rows();
  return format;
}

MatrixFormat MatrixSource::format_for(Quantization quantization, Encoding fallback) const {
  const Encoding own = stored.format.encoding;
  const bool plain = stored.format.global == GlobalScale::kNone &&
                     (own == Encoding::kF32 || own == Encoding::kF16 || own == Encoding::kBf16);
  return shrunk(format_as_copied().value_or(MatrixFormat{plain ? own : fallback, rows(), cols()}),
                quantization);
}

}  // namespace spillway
