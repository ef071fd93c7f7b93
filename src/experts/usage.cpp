#include "experts/usage.h"

#include <algorithm>
#include <numeric>

namespace spillway {
namespace {

// Rates end here, well short of the subnormal numbers, which are slow.
constexpr float kForgotten = 1e-6F;

}  // namespace

Usage::Usage(size_t layers, size_t experts_per_layer)
    : experts_per_layer_(experts_per_layer), steps_(layers), rates_(layers * experts_per_layer) {}

std::span<const float> Usage::rates(size_t layer) const {
  return std::span(rates_).subspan(layer * experts_per_layer_, experts_per_layer_);
}

std::vector<ExpertId> Usage::hottest_first() const {
  std::vector<ExpertId> order(rates_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [this](ExpertId id) { return rates_[id]; });
  return order;
}

// A plain mean at first, so that a short history does not look like little use.
void Usage::record(size_t layer, std::span<const float> shares, size_t steps) {
  if (steps == 0) return;
  steps_[layer] = std::min(steps_[layer] + steps, kMaxSteps);
  const float weight = std::min(static_cast<float>(steps) / static_cast<float>(steps_[layer]), 1.F);
  for (size_t i = 0; i < experts_per_layer_; ++i) {
    float& rate = rates_[layer * experts_per_layer_ + i];
    rate += weight * (shares[i] - rate);
    if (rate < kForgotten) rate = 0;
  }
}

}  // namespace spillway
