#pragma once

#include <memory>
#include <span>

#include "base/token.h"
#include "chat/chat_request.h"
#include "chat/prompt.h"
#include "text/tokenizer/tokenizer.h"

namespace spillway {

// Keeps one reply within its rules, token by token.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // `logits`, one for each of the tokenizer's ids, or a copy with -infinity for the tokens that may
  // not come next. The copy lasts until the next call. Throws SchemaViolation if none may, as when
  // a pattern demands text that would end its own value, or if the grammar outgrows its memory.
  virtual std::span<const float> mask(std::span<const float> logits) = 0;
  // Takes a token that was allowed, other than a stop token. The marker that closes the reasoning
  // always is while that is open.
  virtual void accept(Token token) = 0;
  // Until the next mask().
  virtual void free_buffers() {}
};

// Makes the constraints for one model, whose tokenizer must outlive it and them. Safe to share
// between threads.
class ConstraintMaker {
 public:
  ConstraintMaker(const Tokenizer& tokenizer, std::span<const Token> stop_tokens);
  ConstraintMaker(const ConstraintMaker&) = delete;
  ConstraintMaker& operator=(const ConstraintMaker&) = delete;
  ~ConstraintMaker();

  // Null if the rules allow any reply. Throws BadRequest, naming the cause, for a schema or a
  // format that must be enforced and cannot be.
  std::unique_ptr<Constraint> make(const Prompt& prompt, const ReplyRules& rules) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace spillway
