#include "formats/random_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace spillway {
namespace {

// Most random blocks are rejected, so a matrix draws on only this many bytes of good ones.
constexpr size_t kPoolBytes = 4096;

template <typename Format>
using Block = std::array<uint8_t, Format::kBlockBytes>;

template <typename Format>
bool is_ordinary(const Block<Format>& block) {
  float peak = 0;
  for (size_t i = 0; i < Format::kBlockValues; ++i) {
    const float size = std::abs(Format::value(block.data(), i));
    if (std::isnan(size) || size > 8) return false;
    peak = std::max(peak, size);
  }
  return peak >= 1;
}

std::vector<uint8_t> random_values(Encoding encoding, size_t values, std::mt19937& random) {
  return visit_encoding(encoding, [&]<typename Format>(Format) {
    const size_t blocks = values / Format::kBlockValues;
    std::vector<Block<Format>> pool(std::min(blocks, kPoolBytes / Format::kBlockBytes));
    for (Block<Format>& block : pool) {
      do {
        std::ranges::generate(block, std::ref(random));
      } while (!is_ordinary<Format>(block));
    }
    std::vector<uint8_t> bytes(blocks * Format::kBlockBytes);
    for (size_t i = 0; i < blocks; ++i) {
      std::ranges::copy(pool[random() % pool.size()], &bytes[i * Format::kBlockBytes]);
    }
    return bytes;
  });
}

}  // namespace

std::vector<MatrixFormat> every_format(size_t rows, size_t about_cols) {
  std::vector<MatrixFormat> formats;
  const auto add = [&](Encoding encoding, ScaleGrid grid = {}, GlobalScale global = {}) {
    formats.push_back(
        {encoding, rows, round_up(about_cols, info(encoding).block_values), grid, global});
  };
  constexpr std::array kWithGrid{Encoding::kFp8, Encoding::kNvfp4, Encoding::kFp4, Encoding::kInt4,
                                 Encoding::kInt8};
  for (size_t i = 0; i < kEncodingCount; ++i) {
    const auto encoding = static_cast<Encoding>(i);
    const bool scaled = encoding == Encoding::kGgmlNvfp4;
    if (std::ranges::count(kWithGrid, encoding) == 0) {
      add(encoding, {}, scaled ? GlobalScale::kMultiplies : GlobalScale::kNone);
    }
  }
  add(Encoding::kFp8, {Encoding::kUe8m0, 128, 128});
  add(Encoding::kFp8, {Encoding::kBf16, 128, 128});
  add(Encoding::kFp8, {Encoding::kF32, 128, 128});
  add(Encoding::kFp8, {Encoding::kF16, 1, about_cols});
  add(Encoding::kFp8, {Encoding::kF32, rows, about_cols});
  add(Encoding::kFp8, {Encoding::kUe8m0, 1, 32});
  add(Encoding::kFp8, {}, GlobalScale::kMultiplies);
  add(Encoding::kNvfp4, {Encoding::kFp8, 1, 16}, GlobalScale::kMultiplies);
  add(Encoding::kNvfp4, {Encoding::kFp8, 1, 16}, GlobalScale::kDivides);
  add(Encoding::kFp4, {Encoding::kUe8m0, 1, 32});
  add(Encoding::kInt4, {Encoding::kF32, 1, 64});
  add(Encoding::kInt4, {Encoding::kF32, 1, 128});
  add(Encoding::kInt4, {Encoding::kBf16, 1, 32});
  add(Encoding::kInt4, {Encoding::kF32, 1, round_up(about_cols, 2)});
  add(Encoding::kInt8, {Encoding::kF32, 1, about_cols});
  return formats;
}

RandomMatrix random_matrix(const MatrixFormat& format, std::mt19937& random) {
  const ScaleGrid& grid = format.grid;
  const size_t cells = format.has_grid() ? ceil_div(format.rows, grid.block_rows) *
                                               ceil_div(format.cols, grid.block_cols)
                                         : 0;
  return {random_values(format.encoding, format.rows * format.cols, random),
          random_values(grid.encoding, cells, random), random_values(Encoding::kF32, 1, random)};
}

}  // namespace spillway
