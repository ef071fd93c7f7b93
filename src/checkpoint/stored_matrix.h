#pragma once

#include <cstddef>
#include <cstdint>

#include "base/file.h"
#include "formats/matrix.h"

namespace spillway {

// Where a Matrix's parts lie on disk. A part that the format lacks has size 0.
struct StoredMatrix {
  MatrixFormat format;
  ByteRange codes;
  ByteRange scales;
  ByteRange global_scale;  // a stack of experts may have one for each, and must then be sliced

  uint64_t bytes() const { return codes.size + scales.size + global_scale.size; }

  // Rows [first, first + count) as a matrix of their own: one of a stack of experts, or one
  // token's embedding. Throws if they would start inside a block of scales and leave it.
  StoredMatrix slice_rows(size_t first, size_t count) const;
};

}  // namespace spillway
