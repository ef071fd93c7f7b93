#include "engine/speculation/depths.h"

#include <algorithm>
#include <ranges>

namespace spillway {
namespace {

// The estimates are noisy, and those that look best are the likeliest to flatter.
constexpr double kLeastSpeedup = 1.03;

}  // namespace

Depths choose_depths(std::span<const Proposal> proposals, size_t most, const BatchCosts& costs) {
  std::vector<size_t> taken(proposals.size());
  const auto next_chance = [&](size_t i) {
    return taken[i] < proposals[i].chances.size() ? proposals[i].chances[taken[i]] : 0;
  };
  Depths best{taken};
  const auto answers = static_cast<double>(proposals.size());
  double tokens = answers;
  double head_cost = 0;
  for (size_t drafted = 1; drafted <= most; ++drafted) {
    const size_t i =
        std::ranges::max(std::views::iota(size_t{0}, proposals.size()), {}, next_chance);
    if (next_chance(i) < BatchCosts::kLeastRowCost) break;
    tokens += next_chance(i);
    if (proposals[i].runs_model) head_cost += costs.of_head();
    ++taken[i];
    const double speedup = tokens / answers / (1 + costs.of_rows(drafted) + head_cost);
    if (speedup > std::max(best.speedup, kLeastSpeedup)) best = {taken, speedup};
  }
  return best;
}

}  // namespace spillway
