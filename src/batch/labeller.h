#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "batch/instructions.h"
#include "batch/items.h"
#include "batch/result.h"
#include "chat/preparer.h"
#include "engine/bulk/choice_scorer.h"

namespace spillway::batch {

// Asks how likely the model's answer is to begin with each label.
class Labeller {
 public:
  // Both must outlive it. Throws Error if two labels come to the same tokens.
  Labeller(const Preparer& preparer, const Instructions& instructions);

  // Throws BadRequest.
  Question prepare(Item item, size_t context, Deliver deliver) const;

 private:
  Json describe(std::span<const double> log_likelihoods) const;

  const Preparer& preparer_;
  const Instructions& instructions_;
  std::vector<std::vector<Token>> labels_;
  std::vector<size_t> longest_first_;
};

}  // namespace spillway::batch
