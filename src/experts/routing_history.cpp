#include "experts/routing_history.h"

#include <algorithm>

namespace spillway {
namespace {

// Four times as many save no more misses on the recorded traces.
constexpr size_t kRememberedSteps = 256;
constexpr size_t kLikest = 32;
constexpr size_t kFollowers = 4;

}  // namespace

RoutingHistory::RoutingHistory(size_t experts)
    : steps_(kRememberedSteps), in_newest_(experts), forecast_(experts) {}

void RoutingHistory::end_step() {
  find_likest();
  float total = 0;
  for (const Likeness& likeness : likest_) total += likeness.weight * kFollowers;
  std::ranges::fill(forecast_, 0.0F);
  for (const auto [weight, age] : likest_) {
    const float share = weight / total;
    for (size_t later = 1; later <= kFollowers; ++later) {
      for (const ExpertId expert : step(age - later)) forecast_[expert] += share;
    }
  }
  newest_ = (newest_ + steps_.size() - 1) % steps_.size();
  step(0).clear();
}

void RoutingHistory::find_likest() {
  likest_.clear();
  for (const ExpertId expert : step(0)) in_newest_[expert] = 1;
  for (size_t age = kFollowers; age < steps_.size(); ++age) {
    size_t shared = 0;
    for (const ExpertId expert : step(age)) shared += in_newest_[expert];
    if (shared == 0) continue;
    const float overlap =
        static_cast<float>(shared) / static_cast<float>(std::max(step(0).size(), step(age).size()));
    // Any two batches share the popular experts, so a close match must count for much more.
    const float squared = overlap * overlap;
    likest_.push_back({squared * squared, age});
  }
  for (const ExpertId expert : step(0)) in_newest_[expert] = 0;
  if (likest_.size() <= kLikest) return;
  std::ranges::nth_element(likest_, likest_.begin() + kLikest, std::greater(), &Likeness::weight);
  likest_.resize(kLikest);
}

}  // namespace spillway
