#include "engine/draft/step_costs.h"

#include <algorithm>

namespace spillway {
namespace {

// What is believed, for one answer, until it is measured, and again once the measurements have
// faded.
constexpr double kPriorRowCost = 0.4;
constexpr double kPriorHeadCost = 0.1;
constexpr double kPriorWeight = 0.25;

// Per step. The first asks for a plain step after about 23 others.
constexpr double kPlainFade = 0.97;
constexpr double kCostFade = 0.993;
// A step with guesses can take as long as a dozen others, so a rise in cost must show within a few.
constexpr double kCostFadeWithGuesses = 0.85;
// So that a long run of plain steps does not put the next one off for long.
constexpr double kMostPlainWeight = 6;

// A guess costs more than nothing and at most a few steps. Other times are some other work's.
double plausible(double cost) { return std::clamp(cost, -0.5, 2.0); }

}  // namespace

StepCosts::StepCosts(size_t answers)
    : prior_scale_(1 / (1 + kPriorRowCost * static_cast<double>(answers - 1))) {}

double StepCosts::of_rows(size_t guesses) const {
  if (guesses == 0) return 0;
  Mean cost{kPriorWeight * prior_scale_ * kPriorRowCost, kPriorWeight};
  // Steps of about the same size tell the most.
  for (size_t other = 1; other < per_row_.size(); ++other) {
    const double ratio = static_cast<double>(std::min(other, guesses)) /
                         static_cast<double>(std::max(other, guesses));
    const double relevance = std::max(ratio * ratio, 0.1);
    cost.sum += relevance * per_row_[other].sum;
    cost.weight += relevance * per_row_[other].weight;
  }
  return static_cast<double>(guesses) * std::max(cost.value(), 0.01);
}

double StepCosts::of_head() const {
  return (head_.sum + kPriorWeight * prior_scale_ * kPriorHeadCost) / (head_.weight + kPriorWeight);
}

void StepCosts::observe_step(size_t guesses, double seconds) {
  plain_.fade(kPlainFade);
  head_.fade(kCostFade);
  for (Mean& cost : per_row_) cost.fade(guesses == 0 ? kCostFade : kCostFadeWithGuesses);
  if (guesses == 0) {
    plain_.add(seconds, 1);
    plain_.fade(std::min(kMostPlainWeight / plain_.weight, 1.0));
  } else if (plain_.sum > 0) {
    const auto rows = static_cast<double>(guesses);
    per_row_.at(guesses).add(plausible((seconds / plain_.value() - 1) / rows), rows);
  }
}

void StepCosts::observe_head(size_t guesses, double seconds) {
  if (plain_.sum == 0) return;
  head_.add(plausible(seconds / plain_.value() / static_cast<double>(guesses)), 1);
}

}  // namespace spillway
