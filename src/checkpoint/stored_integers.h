#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/file.h"

namespace spillway {

// Where a row-major table of signed 32-bit or 64-bit integers lies on disk.
struct StoredIntegers {
  size_t rows = 0;
  size_t cols = 0;
  ByteRange bytes;

  // Reads the row's `cols` values from the file.
  void read_row(size_t row, std::span<int64_t> out) const;
};

}  // namespace spillway
