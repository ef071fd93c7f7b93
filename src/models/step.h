#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "base/token.h"
#include "state/sequence.h"

namespace spillway {

// Asks for a sequence's state as it is after `tokens` of an item's tokens.
struct SnapshotRequest {
  size_t tokens;  // at least 1
  Sequence* into;
};

// An earlier point from which a sequence goes on another way, over what came after it. So one
// sequence's memory can serve many texts in one step. It must share no page with another.
struct Branch {
  size_t length = 0;
  // Has the fixed state as it was there, perhaps from a snapshot in this very step. Null for zeros.
  const Sequence* snapshot = nullptr;
};

// Tokens to append to one sequence.
struct StepItem {
  Sequence* sequence;
  std::span<const Token> tokens;
  size_t outputs = 1;                          // how many of the last tokens' logits are wanted
  std::span<const SnapshotRequest> snapshots;  // in rising order
  std::optional<Branch> branch;

  size_t position() const { return branch ? branch->length : sequence->length(); }
};

// What came of an item. A draft head reads each token's result along with the token that follows.
struct Sequel {
  size_t kept;            // of the item's tokens, at least 1; the others were wrong guesses
  Token next;             // after those
  std::span<float> seed;  // if not empty, gets what draft() goes on from
};

// What a step spends its time on. A mixer is attention or its like.
enum class StepPart : uint8_t { kMixer, kFeedForward, kHead };

// One pass through a model: a chunk of a prompt, a token for each of several users, or any mix.
// If it throws or is cancelled, no sequence has grown, but their fixed state is undefined, and so
// is that of the snapshots.
struct Step {
  using OnRoutes = std::function<void(size_t routed_layer, std::span<Route> routes)>;

  std::span<const StepItem> items;  // of different sequences, unless the later ones branch
  // Called in order. `token` counts within the item, and `logits` last only for the call.
  std::function<void(size_t item, size_t token, std::span<const float> logits)> on_logits;
  // Called between blocks with the share that is done; false cancels. It may run other steps, on
  // other sequences and with another Workspace.
  std::function<bool(double done)> keep_going;
  // Sees each layer's routes, row by row, before they are followed. It may change them.
  OnRoutes on_routes;
  // Called after all the logits, if there is a draft head. Without it, drafts will be poor.
  std::function<Sequel(size_t item)> sequel;
  // Called after each, or on a GPU once it is queued.
  std::function<void(StepPart)> on_part;
};

}  // namespace spillway
