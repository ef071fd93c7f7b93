#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/offline/question.h"

namespace spillway {

// Saves the rows of optional choices that are negligible by their first token alone. That token's
// probability is known only after a pass, so the pruner predicts from earlier questions which
// choices will matter, and a question that it got wrong is run again. No score depends on that.
class ChoicePruner {
 public:
  // For each choice, whether to score it past its first token. `rows` are those of the context.
  std::vector<bool> predict(const Question& question, size_t rows) const;

  // Where a choice was not `followed`, its score is its first token's. Returns true, with the
  // scores made final, or else false, having added to `followed` all that they still need.
  bool settle(const Question& question, std::span<const double> first_tokens,
              std::span<double> scores, std::vector<bool>& followed);

 private:
  size_t questions_ = 0;
  std::vector<size_t> mattered_;  // for each choice, in how many of them
};

}  // namespace spillway
