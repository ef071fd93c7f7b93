#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "experts/catalog.h"

namespace spillway {

// The share of the tokens that use each expert, over the last thousand batches or so. Unlike an
// eviction policy's, this memory is long enough to be of use to the next run.
class Usage {
 public:
  static constexpr size_t kMaxSteps = 1024;

  Usage(size_t layers, size_t experts_per_layer);

  size_t layers() const { return steps_.size(); }
  size_t experts_per_layer() const { return experts_per_layer_; }
  // That the layer's rates rest on, up to kMaxSteps.
  size_t steps(size_t layer) const { return steps_[layer]; }
  std::span<const float> rates(size_t layer) const;
  float rate(ExpertId expert) const { return rates_[expert]; }
  // All the experts. Equals stay in their order.
  std::vector<ExpertId> hottest_first() const;

  // `shares` holds a rate for each of the layer's experts, as seen over `batches`.
  void record(size_t layer, std::span<const float> shares, size_t steps = 1);

 private:
  size_t experts_per_layer_;
  std::vector<size_t> steps_;
  std::vector<float> rates_;
};

}  // namespace spillway
