#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/token.h"

namespace spillway {

// What generating text needs of a model: the next token's logits, for one growing sequence.
class TokenSource {
 public:
  // Told how many of the tokens to be computed are done, in fractions. Returning false cancels.
  using Monitor = std::function<bool(double done, size_t total)>;

  struct Prefill {
    std::span<const float> logits;  // empty if cancelled
    size_t reused = 0;              // leading tokens that were not computed again
  };

  virtual ~TokenSource() = default;

  // The most tokens that the sequence can hold.
  virtual size_t context() const = 0;

  // Makes `prompt` the whole sequence. The next prompt is expected to share its first `stable`
  // tokens. Throws if it is empty or longer than the context.
  virtual Prefill prefill(std::span<const Token> prompt, size_t stable, const Monitor& monitor) = 0;

  // Appends a token. Logits stay valid until the next call, and may cover more ids than the
  // tokenizer has.
  virtual std::span<const float> advance(Token token) = 0;
};

}  // namespace spillway
