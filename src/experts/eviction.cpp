#include "experts/eviction.h"

#include <algorithm>

namespace spillway {
namespace {

struct Horizon {
  float decay;  // per batch
  float weight;
};

// Half-lives of 1, 8 and 64 batches.
constexpr std::array<Horizon, 3> kAverages = {{{0.5F, 0.25F}, {0.917F, 0.40F}, {0.98923F, 0.35F}}};
constexpr float kForecastWeight = 1;
// A prompt is known by the experts that this share of its tokens use.
constexpr float kTypicalShare = 1.0F / 16;
// Batches of waiting that a whole round of the layers counts for.
constexpr float kRoundWeight = 8;
// Rates stop here, well short of the subnormal numbers, which are slow.
constexpr float kLeastRate = 1e-6F;

}  // namespace

DecayedUsePolicy::DecayedUsePolicy(const Usage& usage)
    : layers_(usage.layers()),
      experts_per_layer_(usage.experts_per_layer()),
      rates_(layers_ * experts_per_layer_),
      blended_(rates_.size()),
      history_(rates_.size()) {
  for (ExpertId expert = 0; expert < rates_.size(); ++expert) {
    blended_[expert] = std::max(usage.rate(expert), kLeastRate);
    rates_[expert].fill(blended_[expert]);
  }
}

void DecayedUsePolicy::record(size_t layer, std::span<const float> shares) {
  if (layer == 0) history_.end_step();
  current_layer_ = layer;
  for (size_t i = 0; i < experts_per_layer_; ++i) {
    const auto expert = static_cast<ExpertId>(layer * experts_per_layer_ + i);
    if (shares[i] >= kTypicalShare) history_.note_use(expert);
    float blended = 0;
    for (size_t horizon = 0; horizon < kHorizons; ++horizon) {
      const auto [decay, weight] = kAverages[horizon];
      float& rate = rates_[expert][horizon];
      rate = std::max(decay * rate + (1 - decay) * shares[i], kLeastRate);
      blended += weight * rate;
    }
    blended_[expert] = blended;
  }
}

float DecayedUsePolicy::expected_wait(ExpertId expert) const {
  const size_t layer = expert / experts_per_layer_;
  const size_t ahead = layer + (layer > current_layer_ ? 0 : layers_) - current_layer_;
  return 1 / (blended_[expert] + kForecastWeight * history_.forecast(expert)) +
         kRoundWeight * static_cast<float>(ahead) / static_cast<float>(layers_);
}

}  // namespace spillway
