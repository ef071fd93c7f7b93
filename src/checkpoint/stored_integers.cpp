#include "checkpoint/stored_integers.h"

#include <cstring>

#include "base/error.h"

namespace spillway {

void StoredIntegers::read_row(size_t row, std::span<int64_t> out) const {
  require(row < rows && out.size() == cols, "read_row: outside the table");
  const size_t row_bytes = bytes.size / rows;
  const std::span stored = std::as_writable_bytes(out).first(row_bytes);
  bytes.file->read(bytes.offset + row * row_bytes, stored);
  if (row_bytes == out.size_bytes()) return;

  // Widened in place, so from the end.
  for (size_t i = cols; i-- > 0;) {
    int32_t value = 0;
    std::memcpy(&value, &stored[i * sizeof value], sizeof value);
    out[i] = value;
  }
}

}  // namespace spillway
