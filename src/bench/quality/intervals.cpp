#include "bench/quality/intervals.h"

#include <algorithm>
#include <cmath>

namespace spillway::quality {
namespace {

constexpr double kZ = 1.959963984540054;

}  // namespace

Estimate share_of(size_t right, size_t problems) {
  const auto n = static_cast<double>(problems);
  const double share = static_cast<double>(right) / n;
  const double centre = (n * share + kZ * kZ / 2) / (n + kZ * kZ);
  const double half = kZ * std::sqrt(n * share * (1 - share) + kZ * kZ / 4) / (n + kZ * kZ);
  return {share, std::max(centre - half, 0.0), std::min(centre + half, 1.0)};
}

Estimate change_of(size_t gained, size_t lost, size_t problems) {
  const double net = static_cast<double>(gained) - static_cast<double>(lost);
  // Half a problem is added to each of the four outcomes.
  const double n = static_cast<double>(problems) + 2;
  const double half = kZ * std::sqrt(static_cast<double>(gained + lost + 1) - net * net / n) / n;
  return {net / static_cast<double>(problems), std::max(net / n - half, -1.0),
          std::min(net / n + half, 1.0)};
}

}  // namespace spillway::quality
