#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "engine/speculation/acceptance_rate.h"

namespace spillway {

// Prompt lookup: predicts that a text goes on as it did where its last tokens last occurred. Every
// token shows whether that would have been right, so it learns its acceptance rate without a draft
// being run.
class PromptLookup {
 public:
  // `tokens` must begin with those of the last call.
  void follow(std::span<const Token> tokens);

  // For each of up to `most` draft tokens, the chance that it and those before it are right.
  std::vector<double> chances(size_t most) const;
  // At most as many as have a chance.
  std::vector<Token> draft(std::span<const Token> tokens, size_t count) const;

 private:
  static constexpr size_t kLongestMatch = 32;

  static size_t bucket_of(size_t matched);
  void search(std::span<const Token> tokens);

  size_t seen_ = 0;
  size_t source_ = 0;   // where the earlier occurrence ends
  size_t matched_ = 0;  // its length
  // For matches of 1, 2, 3 or 4, and so on, up to kLongestMatch.
  std::array<AcceptanceRate, 6> rates_{AcceptanceRate(0.15), AcceptanceRate(0.3),
                                       AcceptanceRate(0.45), AcceptanceRate(0.65),
                                       AcceptanceRate(0.8),  AcceptanceRate(0.95)};
};

}  // namespace spillway
