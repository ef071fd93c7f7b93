#include "engine/speculation/prompt_lookup.h"

#include <algorithm>
#include <bit>

namespace spillway {
namespace {

constexpr double kFadePerTry = 0.97;

}  // namespace

size_t PromptLookup::bucket_of(size_t matched) {
  return std::bit_width(std::min(matched, kLongestMatch) - 1);
}

void PromptLookup::follow(std::span<const Token> tokens) {
  if (seen_ == 0) search(tokens);
  while (seen_ < tokens.size()) {
    const bool is_right = matched_ > 0 && tokens[source_] == tokens[seen_];
    if (matched_ > 0) {
      AcceptanceRate& rate = rates_.at(bucket_of(matched_));
      rate.fade(kFadePerTry);
      rate.observe(is_right);
    }
    // The longest match can grow by only one token, so one that did is still the longest.
    if (is_right) {
      ++seen_;
      ++source_;
      ++matched_;
    } else {
      search(tokens.first(seen_ + 1));
    }
  }
}

// Of equally long matches, it takes the latest.
void PromptLookup::search(std::span<const Token> tokens) {
  seen_ = tokens.size();
  matched_ = 0;
  for (size_t end = seen_ - 1; end > 0 && matched_ < kLongestMatch; --end) {
    const size_t longest = std::min(end, kLongestMatch);
    size_t length = 0;
    while (length < longest && tokens[end - 1 - length] == tokens[seen_ - 1 - length]) ++length;
    if (length <= matched_) continue;
    matched_ = length;
    source_ = end;
  }
}

std::vector<double> PromptLookup::chances(size_t most) const {
  std::vector<double> chances(matched_ > 0 ? most : 0);
  double chance = 1;
  for (size_t i = 0; i < chances.size(); ++i) {
    chances[i] = chance *= rates_.at(bucket_of(matched_ + i)).chance();
  }
  return chances;
}

std::vector<Token> PromptLookup::draft(std::span<const Token> tokens, size_t count) const {
  // A match that runs into the present is a loop, which goes round again.
  const std::span<const Token> source = tokens.subspan(source_);
  std::vector<Token> drafted(count);
  for (size_t i = 0; i < count; ++i) drafted[i] = source[i % source.size()];
  return drafted;
}

}  // namespace spillway
