#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/token.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/normalized_text.h"
#include "text/tokenizer/refusal.h"
#include "text/tokenizer/split_pattern.h"
#include "text/tokenizer/vocabulary.h"

namespace spillway {

// A tokenizer as a file describes it. The differences between file formats end here.
struct TokenizerSpec {
  Vocabulary vocabulary;  // with the added tokens
  MergeList merges;
  std::vector<AddedToken> added;
  Normalization normalization = Normalization::kNone;
  std::vector<SplitRule> splits;  // each cuts the pieces of the one before
  bool ignore_merges = false;
  std::vector<Token> prefix;
};

// Their errors do not name the file.
TokenizerSpec read_tokenizer_json(std::string_view text);
TokenizerSpec read_gguf_tokenizer(const Json& metadata);

template <typename Document>
Token read_token_id(const Document& value) {
  // A negative id wraps around to a large one.
  if (!value.is_number_integer() || value.template get<uint64_t>() >= kMaxVocabularySize) {
    refuse_malformed(
        fmt::format("a token id is not an integer from 0 to {}", kMaxVocabularySize - 1));
  }
  return value.template get<Token>();
}

}  // namespace spillway
