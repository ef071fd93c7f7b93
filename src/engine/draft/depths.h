#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/draft/step_costs.h"

namespace spillway {

// The guesses that could be made for one answer.
struct Offer {
  std::vector<double> chances;  // that each, and all before it, are right
  bool from_head = false;
};

struct Depths {
  std::vector<size_t> of_offers;
  double speedup = 1;  // expected, over a step without guesses
};

// How many of each offer's guesses, and at most `most` in all, give the most tokens per second.
Depths choose_depths(std::span<const Offer> offers, size_t most, const StepCosts& costs);

}  // namespace spillway
