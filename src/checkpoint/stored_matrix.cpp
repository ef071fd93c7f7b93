#include "checkpoint/stored_matrix.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace spillway {

StoredMatrix StoredMatrix::slice_rows(size_t first, size_t count) const {
  require(count > 0 && count <= format.rows && first <= format.rows - count,
          "slice_rows: rows out of range");
  StoredMatrix slice = *this;
  slice.format.rows = count;
  slice.codes = codes.slice(first * format.row_bytes(), count * format.row_bytes());
  if (global_scale.size > sizeof(float)) {
    const size_t expert_rows = format.rows / (global_scale.size / sizeof(float));
    if (first % expert_rows + count > expert_rows) {
      throw Error(
          "{}: a stack of experts has {} rows to each scale, which does not fit the model's "
          "settings; use another release of the model",
          codes.file->path().string(), expert_rows);
    }
    slice.global_scale = global_scale.slice(first / expert_rows * sizeof(float), sizeof(float));
  }
  if (!format.has_grid()) return slice;

  const size_t block_rows = format.grid.block_rows;
  const size_t rows_into_block = first % block_rows;
  if (rows_into_block != 0 && rows_into_block + count > block_rows) {
    throw Error(
        "{}: a fused tensor divides at row {}, inside a block of {} rows that share a "
        "scale; use a release of the model whose experts are stored separately",
        codes.file->path().string(), first, block_rows);
  }
  slice.format.grid.block_rows = std::min(block_rows, count);
  slice.scales = scales.slice(first / block_rows * format.grid_row_bytes(),
                              ceil_div(count, block_rows) * format.grid_row_bytes());
  return slice;
}

}  // namespace spillway
