#include "fuzz/harness/tensor_checks.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "checkpoint/tensor_table.h"
#include "fuzz/harness/fuzz.h"

namespace spillway::fuzz {
namespace {

constexpr size_t kFlattenedCols = 128;  // for the files that record no shape

void check_range(const ByteRange& range, uint64_t size) {
  require(range.size == size, "a part has the size that its format gives");
  require(size == 0 || (range.offset < range.end() && range.end() <= range.file->size()),
          "a part lies within its file");
}

void check_matrix(const StoredMatrix& matrix) {
  const MatrixFormat& format = matrix.format;
  require(format.rows > 0 && format.cols > 0, "a matrix has values");
  check_range(matrix.codes, format.rows * format.row_bytes());
  check_range(matrix.scales, format.has_grid() ? ceil_div(format.rows, format.grid.block_rows) *
                                                     format.grid_row_bytes()
                                               : 0);
  const uint64_t experts = std::max<uint64_t>(matrix.global_scale.size / sizeof(float), 1);
  require(format.rows % experts == 0, "each global scale covers as many rows");
  check_range(matrix.global_scale,
              format.global == GlobalScale::kNone ? 0 : experts * sizeof(float));
}

void check_integers(const StoredIntegers& table) {
  if (table.bytes.size == 0) return;
  std::vector<int64_t> row(table.cols);
  table.read_row(table.rows - 1, row);
}

}  // namespace

void check_tensors(const Checkpoint& checkpoint) {
  for (const TensorTable::Entry& entry : checkpoint.tensors().entries()) {
    // The names that a family asks for are its own, and so are fit to print.
    const std::string_view name = entry.name.substr(0, entry.name.rfind("_packed"));
    if (std::ranges::any_of(name, [](unsigned char byte) { return byte < ' '; })) continue;
    accepts([&] {
      if (entry.tensor.type->name == "I32" || entry.tensor.type->name == "I64") {
        check_integers(checkpoint.integers(name));
      }
      if (!checkpoint.contains(name)) return;
      const StoredMatrix matrix = checkpoint.matrix(name, 0, kFlattenedCols);
      check_matrix(matrix);
      const size_t half = matrix.format.rows / 2;
      check_matrix(matrix.slice_rows(half, matrix.format.rows - half));
    });
  }
}

}  // namespace spillway::fuzz
