#pragma once

#include <vector>

#include "engine/engine.h"
#include "engine/token_source.h"

namespace spillway {

// One conversation, whose prompts reuse whatever they share with the tokens before them. After an
// error or a cancellation it falls back to its last sound state.
class Session final : public TokenSource {
 public:
  explicit Session(Engine& engine);

  size_t context() const override { return engine_.context(); }
  Prefill prefill(std::span<const Token> prompt, size_t stable, const Monitor& monitor) override;
  std::span<const float> advance(Token token) override;

 private:
  // Goes back to `length` tokens, or to the nearest point before that which can be restored.
  void rewind(size_t length);
  bool append(std::span<const Token> tokens, std::span<const SnapshotRequest> snapshots,
              const Monitor& monitor);

  Engine& engine_;
  std::vector<Token> tokens_;  // those that the sequence has taken in
  Sequence sequence_;
  Sequence snapshot_;  // of a prefix of the sequence
  Sequence next_snapshot_;
  std::vector<float> logits_;
};

}  // namespace spillway
