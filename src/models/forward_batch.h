#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "base/token.h"
#include "base/top_logits.h"
#include "experts/phase.h"
#include "state/sequence.h"

namespace spillway {

// Asks for a sequence's state as it is after `tokens` of an item's tokens.
struct SnapshotRequest {
  size_t tokens;  // at least 1
  Sequence* into;
};

// An earlier point from which a sequence goes on another way, over what came after it. So one
// sequence's memory can serve many texts in one batch. It must share no page with another.
struct Branch {
  size_t length = 0;
  // Has the recurrent state as it was there, perhaps from a snapshot in this very batch. Null for
  // zeros.
  const Sequence* snapshot = nullptr;
};

// Tokens to append to one sequence.
struct BatchItem {
  Sequence* sequence;
  std::span<const Token> tokens;
  size_t outputs = 1;                          // how many of the last tokens' logits are wanted
  std::span<const SnapshotRequest> snapshots;  // in rising order
  std::optional<Branch> branch;
  TopLogits needed;  // of each output

  size_t position() const { return branch ? branch->length : sequence->length(); }
};

// The outcome of an item, for the draft head, which reads each token's hidden state along with the
// token that follows it.
struct AcceptedTokens {
  size_t kept;  // of the item's tokens, at least 1; the others were rejected draft tokens
  Token next;   // after those
  std::span<float> hidden_state;  // if not empty, gets the state that draft() starts from
};

// The input of one forward pass: a chunk of a prompt, a token for each of several requests, or any
// mix of the two.
struct ForwardBatch {
  // `token` counts within the item, and `logits` last only for the call.
  using OnLogits = std::function<void(size_t item, size_t token, std::span<const float> logits)>;
  using OnRoutes = std::function<void(size_t routed_layer, std::span<const Route> routes)>;
  using ForceRoutes = std::function<void(size_t routed_layer, std::span<Route> routes)>;

  std::span<const BatchItem> items;  // of different sequences, unless the later ones branch
  OnLogits on_logits;                // called in order
  Phase phase = Phase::kPrefill;
  // Names the expert of each of a layer's routes, row by row, in place of the router's choice.
  ForceRoutes force_routes;
  // Sees each layer's routes, row by row.
  OnRoutes on_routes;
  // Called after all the logits, if there is a draft head. Without it, drafts will be poor.
  std::function<AcceptedTokens(size_t item)> accepted;
};

}  // namespace spillway
