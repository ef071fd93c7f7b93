#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

namespace spillway {

// From the least at 0 to the greatest at 1, interpolated. There must be a sample.
inline double quantile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  const double place = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], place - static_cast<double>(below));
}

}  // namespace spillway
