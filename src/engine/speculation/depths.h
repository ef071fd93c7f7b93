#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/speculation/batch_costs.h"

namespace spillway {

// The draft tokens that could be made for one answer.
struct Proposal {
  std::vector<double> chances;  // that each, and all before it, are right
  bool runs_model = false;
};

struct Depths {
  std::vector<size_t> of_proposals;
  double speedup = 1;  // expected, over a batch without draft tokens
};

// How many of each proposal's draft tokens, and at most `most` in all, give the most tokens per
// second.
Depths choose_depths(std::span<const Proposal> proposals, size_t most, const BatchCosts& costs);

}  // namespace spillway
