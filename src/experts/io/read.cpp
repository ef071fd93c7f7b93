#include "experts/io/read.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace spillway {

ReadLayout::ReadLayout(std::span<const ByteRange> ranges) {
  require(ranges.size() <= kMaxRanges, "too many ranges for one read");
  std::array<ByteRange, kMaxRanges> sorted{};
  std::ranges::copy(ranges, sorted.begin());
  std::ranges::sort(sorted, [](const ByteRange& a, const ByteRange& b) {
    return a.file == b.file ? a.offset < b.offset : std::less()(a.file, b.file);
  });

  for (const ByteRange& range : sorted) {
    if (range.size == 0) continue;
    const uint64_t start = round_down(range.offset, kReadAlignment);
    ByteRange* last = count_ == 0 ? nullptr : &extents_[count_ - 1].range;
    if (last && last->file == range.file && start <= round_up(last->end(), kReadAlignment)) {
      last->size = std::max(last->end(), range.end()) - last->offset;
    } else {
      extents_[count_] = {{range.file, start, range.end() - start}, bytes()};
      ++count_;
    }
  }
}

size_t ReadLayout::bytes() const {
  return count_ == 0 ? 0 : extents().back().at + extents().back().aligned_size();
}

size_t ReadLayout::offset_of(const ByteRange& range) const {
  for (const auto& [extent, at] : extents()) {
    if (extent.file == range.file && extent.offset <= range.offset && range.end() <= extent.end()) {
      return at + (range.offset - extent.offset);
    }
  }
  return 0;
}

}  // namespace spillway
