#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "checkpoint/stored_matrix.h"
#include "formats/quantize.h"

namespace spillway {

// Where a matrix's values lie in a checkpoint. `stored` is `groups` equal runs of rows. From each
// come `group_rows` rows starting at `first_row`, transposed or not, and the results are stacked.
struct MatrixSource {
  StoredMatrix stored;
  size_t groups = 1;
  size_t first_row = 0;
  size_t group_rows = stored.format.rows;
  bool transposed = false;

  size_t rows() const { return groups * (transposed ? stored.format.cols : group_rows); }
  size_t cols() const { return transposed ? group_rows : stored.format.cols; }
  // The row of `stored` at which what a group gives starts.
  size_t start_of(size_t group) const { return group * (stored.format.rows / groups) + first_row; }
  bool is_whole() const { return groups == 1 && group_rows == stored.format.rows && !transposed; }
  // Unlike slice_rows, these may start inside one block of scales and go on into the next.
  StoredMatrix stored_rows(size_t first, size_t count) const;

  // The format in which the stored bytes hold the matrix, if they can be copied as they are.
  std::optional<MatrixFormat> format_as_copied() const;
  // The format to hold it in. `fallback` is for where its own encoding cannot be rearranged, and
  // no quantisation applies.
  MatrixFormat format_for(Quantization quantization, Encoding fallback) const;
};

}  // namespace spillway
