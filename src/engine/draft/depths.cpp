#include "engine/draft/depths.h"

#include <algorithm>
#include <ranges>

namespace spillway {
namespace {

// The estimates are noisy, and those that look best are the likeliest to flatter.
constexpr double kLeastSpeedup = 1.03;

}  // namespace

Depths choose_depths(std::span<const Offer> offers, size_t most, const StepCosts& costs) {
  std::vector<size_t> taken(offers.size());
  const auto next_chance = [&](size_t i) {
    return taken[i] < offers[i].chances.size() ? offers[i].chances[taken[i]] : 0;
  };
  Depths best{taken};
  const auto answers = static_cast<double>(offers.size());
  double tokens = answers;
  double head_cost = 0;
  for (size_t guesses = 1; guesses <= most; ++guesses) {
    const size_t i = std::ranges::max(std::views::iota(size_t{0}, offers.size()), {}, next_chance);
    if (next_chance(i) == 0) break;
    tokens += next_chance(i);
    if (offers[i].from_head) head_cost += costs.of_head();
    ++taken[i];
    const double speedup = tokens / answers / (1 + costs.of_rows(guesses) + head_cost);
    if (speedup > std::max(best.speedup, kLeastSpeedup)) best = {taken, speedup};
  }
  return best;
}

}  // namespace spillway
