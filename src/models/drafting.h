#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/function_ref.h"
#include "models/draft_vocabulary.h"
#include "models/network.h"

// Runs a draft head. Every batch adds its tokens to the head's state, which is cheap. The rest runs
// only for the last token, and only if a draft is wanted.
namespace spillway {

// Takes the logits of one draft token, over a DraftVocabulary. Returns the token to draft on from,
// or nothing to stop.
using OnDraft = FunctionRef<std::optional<Token>(std::span<const float> logits)>;

// After the batch's logits, with its pass as the network's final norm left it.
void update_draft_head(const Network& network, const ForwardBatch& batch,
                       const ForwardContext& pass, Workspace& workspace);

// Drafts the tokens after an AcceptedTokens's `next`. The sequence must end with what that kept,
// and have room reserved for the draft tokens. `on_draft` needs only the `top_k` highest logits.
void draft(const Network& network, Sequence& sequence, std::span<const float> hidden_state,
           Token next, OnDraft on_draft, size_t top_k, const DraftVocabulary& vocabulary,
           Workspace& workspace, ExpertPool& experts);

}  // namespace spillway
