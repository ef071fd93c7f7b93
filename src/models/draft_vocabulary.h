#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace spillway {

// The tokens among which a draft head chooses. Verification is exact, so leaving some out costs
// only acceptance, and saves reading their rows of the output head.
struct DraftVocabulary {
  size_t leading = SIZE_MAX;  // every id below this
  std::vector<Token> others;

  // Byte-pair encoding gives the commonest tokens the lowest ids.
  static constexpr size_t kCommonTokens = 32'768;

  // The commonest tokens and the recent ones of `text`. Where that would have missed too much of
  // the text, as in most languages but English, it is all the tokens.
  static DraftVocabulary for_text(std::span<const Token> text, size_t vocabulary);

  // The logits of the leading tokens come first.
  Token token_at(size_t index) const {
    return index < leading ? static_cast<Token>(index) : others[index - leading];
  }
};

}  // namespace spillway
