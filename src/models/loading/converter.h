#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/byte_size.h"
#include "base/function_ref.h"
#include "base/mapping.h"
#include "base/thread_pool.h"
#include "models/loading/matrix_source.h"

namespace spillway {

// Gives a matrix another encoding, a few rows at a time, on all its threads.
class Converter {
 public:
  static constexpr size_t kMaxValues = size_t{1} << 18;
  static constexpr size_t kMaxStoredBytes = 488 * kKiB;
  // The true values, the same transposed, and their codes and scales.
  static constexpr size_t kBytes = 4 * kMaxValues * sizeof(float);

  // Rows that are converted together.
  struct Piece {
    StoredMatrix from;
    size_t rows_into_block = 0;  // of `from`'s first scales
    bool transposed = false;
    MatrixFormat format;  // of the whole result
    MatrixParts to;       // where this part of it goes
  };

  struct Encoded {
    std::span<const uint8_t> codes;
    std::span<const uint8_t> scales;
  };

  // Whether the rows that must be converted together are few enough. Real models' are.
  static bool can_convert(const MatrixSource& source);
  // In the order of the source's rows. `format` is one that encode_row writes.
  static void for_each_piece(const MatrixSource& source, const MatrixFormat& format, MatrixParts to,
                             FunctionRef<void(const Piece&)> visit);

  explicit Converter(size_t threads) : pool_(threads) {}

  // `at` tells where a part of `piece.from` is in memory. The result lasts until the next call.
  Encoded convert(const Piece& piece, FunctionRef<const uint8_t*(const ByteRange&)> at);

 private:
  ThreadPool pool_;
  Mapping memory_{kBytes};
};

}  // namespace spillway
