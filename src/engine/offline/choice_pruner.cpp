#include "engine/offline/choice_pruner.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace spillway {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
// A branch starts a tile and needs logits, which costs about as much as this many rows of a prompt.
constexpr size_t kRowsPerBranch = 3;

size_t cost_in_rows(const std::vector<Token>& choice) {
  return choice.size() > 1 ? choice.size() - 1 + kRowsPerBranch : 0;
}

}  // namespace

// A choice is followed if that costs less than the expected cost of running the question again.
std::vector<bool> ChoicePruner::predict(const Question& question, size_t rows) const {
  const Question::Choices& choices = *question.choices;
  for (size_t i = 0; i < question.first_optional(); ++i) rows += cost_in_rows(choices[i]);
  std::vector<bool> followed(choices.size(), true);
  for (size_t i = question.first_optional(); i < std::min(choices.size(), mattered_.size()); ++i) {
    followed[i] = cost_in_rows(choices[i]) * questions_ <= (mattered_[i] + 1) * rows;
  }
  return followed;
}

bool ChoicePruner::settle(const Question& question, std::span<const double> first_tokens,
                          std::span<double> scores, std::vector<bool>& followed) {
  double best = kNever;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (followed[i]) best = std::max(best, scores[i]);
  }
  const auto matters = [&](size_t i) {
    return first_tokens[i] >= best + std::log(Question::kNegligible);
  };
  bool is_complete = true;
  for (size_t i = question.first_optional(); i < scores.size(); ++i) {
    if (followed[i] || !matters(i)) continue;
    followed[i] = true;
    is_complete = false;
  }
  if (!is_complete) return false;

  ++questions_;
  mattered_.resize(scores.size());
  for (size_t i = question.first_optional(); i < scores.size(); ++i) {
    if (matters(i)) {
      ++mattered_[i];
    } else if ((*question.choices)[i].size() > 1) {
      scores[i] = kNever;
    }
  }
  return true;
}

}  // namespace spillway
