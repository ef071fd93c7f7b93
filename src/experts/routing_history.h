#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "experts/catalog.h"

namespace spillway {

// Forecasts the use of experts from what followed the recent batches that were most like the last.
// Text repeats its phrases and its grammar, and routing repeats with it.
class RoutingHistory {
 public:
  explicit RoutingHistory(size_t experts);

  // For the batch under way.
  void note_use(ExpertId expert) { step(0).push_back(expert); }
  void end_step();

  // The share of the next few batches that should use the expert.
  float forecast(ExpertId expert) const { return forecast_[expert]; }

 private:
  struct Likeness {
    float weight;
    size_t age;
  };

  std::vector<ExpertId>& step(size_t age) { return steps_[(newest_ + age) % steps_.size()]; }
  void find_likest();

  std::vector<std::vector<ExpertId>> steps_;  // a ring
  size_t newest_ = 0;
  std::vector<uint8_t> in_newest_;  // by expert, and zero between calls
  std::vector<Likeness> likest_;
  std::vector<float> forecast_;
};

}  // namespace spillway
