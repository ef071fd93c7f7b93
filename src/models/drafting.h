#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/function_ref.h"
#include "models/network.h"

// Runs a draft head. Every step adds its tokens to the head's state, which is cheap. The rest runs
// only for the last token, and only if a draft is wanted.
namespace spillway {

// Takes the logits of one guess. Returns the token to guess on from, or nothing to stop.
using OnDraft = FunctionRef<std::optional<Token>(std::span<const float> logits)>;

// After the step's logits, with its pass as the network's final norm left it.
void follow_step(const Network& network, const Step& step, const Pass& pass, Workspace& workspace);

// Guesses the tokens after a Sequel's `next`. The sequence must end with what that kept, and have
// room reserved for the guesses.
void draft(const Network& network, Sequence& sequence, std::span<const float> seed, Token next,
           OnDraft on_draft, Workspace& workspace, ExpertPool& experts);

}  // namespace spillway
