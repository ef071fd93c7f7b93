// Walks along a panel's rows, and hands their slices to an Unpacker.
#if defined(SPILLWAY_PANEL_READER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_PANEL_READER_INL_H
#undef SPILLWAY_PANEL_READER_INL_H
#else
#define SPILLWAY_PANEL_READER_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "device/cpu/matmul/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// Where the scales of each row from `first` on lie. The `last` is repeated.
HWY_INLINE Panel scale_rows(const Matrix& matrix, size_t first, size_t last) {
  const size_t block_rows = matrix.format.grid.block_rows;
  const size_t bytes = matrix.format.grid_row_bytes();
  const uint8_t* scales = matrix.scales + first / block_rows * bytes;
  Panel panel;
  for (size_t lane = 0, within = first % block_rows; lane < kLanes; ++lane) {
    panel[lane] = scales;
    if (first + lane < last && ++within == block_rows) {
      within = 0;
      scales += bytes;
    }
  }
  return panel;
}

// Unpacks one panel's slices.
template <typename Unpacker, typename Dot>
class PanelReader {
 public:
  using Format = Unpacker::Format;
  static constexpr size_t kStep = Unpacker::kStep;
  static constexpr size_t kStepBytes = kStep / Format::kBlockValues * Format::kBlockBytes;
  static constexpr size_t kGroupBytes = kLanes * kStepBytes * Dot::Group::kWidth / kStep;

  HWY_INLINE PanelReader(const Matrix& matrix, size_t first_row) : format_(matrix.format) {
    const size_t row_bytes = format_.cols / Format::kBlockValues * Format::kBlockBytes;
    const auto row = [&](size_t lane) { return std::min(first_row + lane, format_.rows - 1); };
    end_ = matrix.codes + (first_row + kLanes) * row_bytes;
    HWY_UNROLL(16)
    for (size_t lane = 0; lane < kLanes; ++lane)
      codes_[lane] = matrix.codes + row(lane) * row_bytes;
    if (format_.has_grid()) scales_ = scale_rows(matrix, row(0), row(kLanes - 1));
  }

  // Where the next panel starts. Rows are read side by side, so a Lookahead goes on from here.
  const uint8_t* end() const { return end_; }

  template <typename Sink>
  HWY_INLINE void unpack(size_t column, const Sink& sink) {
    const Panel* codes = &codes_;
    size_t at = column / kStep * kStepBytes;
    if constexpr (kStep > Format::kBlockValues) {
      if (HWY_UNLIKELY(column + kStep > format_.cols)) {
        codes = &pad(at, (format_.cols - column) / Format::kBlockValues * Format::kBlockBytes);
        at = 0;
      }
    }
    Unpacker::unpack(Slice{*codes, at, scales_, column, format_},
                     [&](const auto& unpacked) HWY_ATTR { Dot::take(unpacked, sink); });
  }

 private:
  // What follows a row could read as NaN, so a short last slice is copied out and padded.
  HWY_NOINLINE const Panel& pad(size_t at, size_t bytes) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      padding_[lane] = {};
      std::memcpy(padding_[lane].data(), codes_[lane] + at, bytes);
      padded_[lane] = padding_[lane].data();
    }
    return padded_;
  }

  const MatrixFormat& format_;
  const uint8_t* end_;
  Panel codes_;
  Panel scales_;
  Panel padded_;
  std::array<std::array<uint8_t, kStepBytes>, kLanes> padding_;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
