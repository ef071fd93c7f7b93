#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "base/byte_size.h"
#include "base/mapping.h"
#include "experts/io/reader.h"
#include "models/loading/converter.h"
#include "models/loading/matrix_source.h"

namespace spillway {

// Brings matrices from disk piece by piece, in the formats wanted. Several reads are under way
// while a piece is converted and delivered.
class LoadPipeline {
 public:
  // Takes the bytes that belong at an offset of the destination.
  using Sink = std::function<void(uint64_t offset, std::span<const std::byte> bytes)>;

  // It also holds a Converter's bytes once it has converted anything.
  static constexpr size_t kBytes = 8 * kMiB;

  LoadPipeline(ReadMethod method, size_t threads, Sink sink);

  void copy(const ByteRange& range, uint64_t to);
  // `format` is the source's as copied, or one that encode_row writes.
  void carry(const MatrixSource& source, const MatrixFormat& format, MatrixParts to);
  // Delivers all that is under way.
  void finish();

 private:
  static constexpr size_t kLanes = 16;
  static constexpr size_t kLaneBytes = kBytes / kLanes;
  // Each of three ranges can start and end inside a block.
  static constexpr size_t kPieceBytes = kLaneBytes - 6 * kReadAlignment;
  static_assert(Converter::kMaxStoredBytes <= kPieceBytes);

  // Of a copy, only the codes and where they go are set.
  using Piece = Converter::Piece;

  struct Lane {
    Read read;
    std::optional<Piece> piece;
    bool converts = false;
  };

  void copy_rows(const MatrixSource& source, MatrixParts to);
  void start(const Piece& piece, bool converts);
  void deliver(Lane& lane);

  size_t threads_;
  Sink sink_;
  std::optional<Converter> converter_;
  Mapping staging_{kBytes};
  std::array<Lane, kLanes> lanes_;
  size_t next_ = 0;
  Reader reader_;
};

}  // namespace spillway
