#include "experts/eviction.h"

#include <algorithm>

namespace spillway {
namespace {

struct Horizon {
  float decay;  // per step
  float weight;
};

// Half-lives of 1, 8 and 64 steps.
constexpr std::array<Horizon, 3> kAverages = {{{0.5F, 0.25F}, {0.917F, 0.40F}, {0.98923F, 0.35F}}};
// Steps of waiting that a whole round of the layers counts for.
constexpr float kRoundWeight = 8;
// Rates stop here, well short of the subnormal numbers, which are slow.
constexpr float kLeastRate = 1e-6F;

}  // namespace

DecayedUsePolicy::DecayedUsePolicy(size_t layers, size_t experts_per_layer)
    : layers_(layers),
      experts_per_layer_(experts_per_layer),
      rates_(layers * experts_per_layer),
      intervals_(rates_.size(), 1 / kLeastRate) {}

void DecayedUsePolicy::record(size_t layer, std::span<const float> shares) {
  current_layer_ = layer;
  for (size_t i = 0; i < experts_per_layer_; ++i) {
    const size_t expert = layer * experts_per_layer_ + i;
    float blended = 0;
    for (size_t horizon = 0; horizon < kHorizons; ++horizon) {
      const auto [decay, weight] = kAverages[horizon];
      float& rate = rates_[expert][horizon];
      rate = std::max(decay * rate + (1 - decay) * shares[i], kLeastRate);
      blended += weight * rate;
    }
    intervals_[expert] = 1 / blended;
  }
}

float DecayedUsePolicy::expected_wait(ExpertId expert) const {
  const size_t layer = expert / experts_per_layer_;
  const size_t ahead = layer + (layer > current_layer_ ? 0 : layers_) - current_layer_;
  return intervals_[expert] +
         kRoundWeight * static_cast<float>(ahead) / static_cast<float>(layers_);
}

}  // namespace spillway
