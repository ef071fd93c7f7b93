#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "experts/catalog.h"
#include "experts/routing_history.h"
#include "experts/usage.h"

namespace spillway {

// Decides which expert leaves a cache. It sees only routing, so a recorded trace can drive it.
class EvictionPolicy {
 public:
  virtual ~EvictionPolicy() = default;

  // A layer has been routed. `shares` holds, for each of its experts, the share of the tokens that
  // used it.
  virtual void record(size_t layer, std::span<const float> shares) = 0;
  // The expert with the highest is evicted first.
  virtual float expected_wait(ExpertId expert) const = 0;
};

// Expects an expert after 1 / (its recent and its forecast rate of use) batches, and later the
// longer it is until its layer runs again. LRU would evict exactly what is needed next, and so miss
// every time, once a token's experts outnumber the slots.
class DecayedUsePolicy final : public EvictionPolicy {
 public:
  // It starts from these rates.
  explicit DecayedUsePolicy(const Usage& usage);

  void record(size_t layer, std::span<const float> shares) override;
  float expected_wait(ExpertId expert) const override;

 private:
  static constexpr size_t kHorizons = 3;

  size_t layers_;
  size_t experts_per_layer_;
  size_t current_layer_ = 0;
  std::vector<std::array<float, kHorizons>> rates_;
  std::vector<float> blended_;
  RoutingHistory history_;
};

}  // namespace spillway
