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

  // These throw BadRequest. The second gives the most tokens that the item's sequence will have.
  Question prepare(Item item, size_t context, Deliver deliver) const;
  size_t measure(Item item, size_t context) const;

 private:
  size_t length_of(std::span<const Token> prompt) const;
  Json describe(std::span<const double> log_likelihoods) const;

  const Preparer& preparer_;
  const Instructions& instructions_;
  std::shared_ptr<const Question::Choices> labels_;
  std::vector<size_t> longest_first_;
};

}  // namespace spillway::batch
