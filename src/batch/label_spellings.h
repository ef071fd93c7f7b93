#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/offline/question.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway::batch {

// The ways in which an answer may write each label: as given, in lower case, in upper case,
// capitalised or in title case, and each of those after a space.
class LabelSpellings {
 public:
  // Throws Error if two labels come to the same tokens.
  LabelSpellings(std::span<const std::string> labels, const Tokenizer& tokenizer);

  // The labels as given come first, in their order.
  const std::shared_ptr<const Question::Choices>& tokens() const { return tokens_; }
  size_t most_tokens() const { return (*tokens_)[longest_first_.front()].size(); }

  // Gives each label's likelihood from each spelling's. An answer counts only for the longest
  // spelling with which it begins, so "10" does not also count for "1".
  std::vector<double> by_label(std::vector<double> likelihoods) const;

 private:
  size_t labels_;
  std::shared_ptr<const Question::Choices> tokens_;
  // For each spelling: its label, and the other spellings with which it begins.
  std::vector<size_t> label_of_;
  std::vector<std::vector<size_t>> prefixes_;
  std::vector<size_t> longest_first_;
};

// Whether a text has each label as a word, in any letter case that tells it from the others.
bool names_labels(std::string_view text, std::span<const std::string> labels);

}  // namespace spillway::batch
