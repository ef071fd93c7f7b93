#include "experts/prefetch_depth.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace spillway {
namespace {

// Faster GPUs have faster links, and larger experts larger attention, so one guess suits many.
constexpr double kFirstCopiesPerRow = 1.0 / 16;
// The slower the CPU, the less is lost by too many, and the less makes up for too few.
constexpr double kMargin = 1.15;
constexpr double kMarginPerCpuCost = 0.15;

}  // namespace

double PrefetchDepth::copies_per_row() const {
  return observed_ == 0 ? kFirstCopiesPerRow : std::ranges::max(recent_);
}

// One more covers the fraction that is cut off, and one the copy that was under way.
size_t PrefetchDepth::copies(size_t rows, double cpu_cost) const {
  const double margin = kMargin + kMarginPerCpuCost * cpu_cost;
  return static_cast<size_t>(margin * copies_per_row() * static_cast<double>(rows)) + 2;
}

void PrefetchDepth::observe(size_t rows, size_t copies, size_t backlog) {
  const double arrived = static_cast<double>(minus(copies, backlog)) / static_cast<double>(rows);
  // An idle link shows only that more would have fitted.
  const double fitted = backlog > 0 ? arrived : std::max(2 * arrived, copies_per_row());
  recent_[observed_++ % recent_.size()] = fitted;
}

}  // namespace spillway
