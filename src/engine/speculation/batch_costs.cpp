#include "engine/speculation/batch_costs.h"

#include <algorithm>

namespace spillway {
namespace {

// What is believed, for one answer, until it is measured, and again once the measurements have
// faded.
constexpr double kPriorRowCost = 0.4;
constexpr double kPriorHeadCost = 0.1;
constexpr double kPriorWeight = 0.25;

// Per batch. The first asks for a plain batch after about 23 others.
constexpr double kPlainFade = 0.97;
constexpr double kCostFade = 0.993;
// A batch with draft tokens can take as long as a dozen others, so a rise in cost must show within
// a few.
constexpr double kCostFadeWithDraft = 0.85;
// So that a long run of plain batches does not put the next one off for long.
constexpr double kMostPlainWeight = 6;

// A draft token costs more than nothing and at most a few batches. Other times are some other
// work's.
double plausible(double cost) { return std::clamp(cost, -0.5, 2.0); }

}  // namespace

BatchCosts::BatchCosts(size_t answers)
    : prior_scale_(1 / (1 + kPriorRowCost * static_cast<double>(answers - 1))) {}

double BatchCosts::of_rows(size_t drafted) const {
  if (drafted == 0) return 0;
  Mean cost{kPriorWeight * prior_scale_ * kPriorRowCost, kPriorWeight};
  // Batches of about the same size tell the most.
  for (const auto& [other, measured] : per_row_) {
    const double ratio = static_cast<double>(std::min(other, drafted)) /
                         static_cast<double>(std::max(other, drafted));
    const double relevance = std::max(ratio * ratio, 0.1);
    cost.sum += relevance * measured.sum;
    cost.weight += relevance * measured.weight;
  }
  return static_cast<double>(drafted) * std::max(cost.value(), kLeastRowCost);
}

double BatchCosts::of_head() const {
  return (head_.sum + kPriorWeight * prior_scale_ * kPriorHeadCost) / (head_.weight + kPriorWeight);
}

void BatchCosts::observe_batch(size_t drafted, double seconds) {
  plain_.fade(kPlainFade);
  head_.fade(kCostFade);
  for (auto& [size, cost] : per_row_) cost.fade(drafted == 0 ? kCostFade : kCostFadeWithDraft);
  if (drafted == 0) {
    plain_.add(seconds, 1);
    plain_.fade(std::min(kMostPlainWeight / plain_.weight, 1.0));
  } else if (plain_.sum > 0) {
    const auto rows = static_cast<double>(drafted);
    per_row_[drafted].add(plausible((seconds / plain_.value() - 1) / rows), rows);
  }
}

void BatchCosts::observe_head(size_t drafted, double seconds) {
  if (plain_.sum == 0) return;
  head_.add(plausible(seconds / plain_.value() / static_cast<double>(drafted)), 1);
}

}  // namespace spillway
