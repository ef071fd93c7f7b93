#include "engine/speculation/draft_source.h"

#include <algorithm>
#include <optional>

#include "device/cpu/block_maxima.h"

namespace spillway {
namespace {

// Heads are trained for one token, and are right less often with each further one.
constexpr double kFirstRate = 0.75;
constexpr double kLaterRate = 0.6;
constexpr double kFadePerBatch = 0.99;

}  // namespace

DraftHeadSource::DraftHeadSource(Engine& engine)
    : engine_(engine), rates_(kMaxDraft, AcceptanceRate(kLaterRate)) {
  rates_.front() = AcceptanceRate(kFirstRate);
}

Proposal DraftHeadSource::propose(ScheduledRequest& request, size_t most) {
  if (request.hidden_state.empty() || request.hidden_state_at != request.computed()) return {};
  std::vector<double> chances(std::min(most, rates_.size()));
  double chance = 1;
  for (size_t i = 0; i < chances.size(); ++i) chances[i] = chance *= rates_[i].chance();
  return {std::move(chances), /*runs_model=*/true};
}

std::vector<Token> DraftHeadSource::draft(ScheduledRequest& request, size_t depth) {
  // A GPU reads the whole output head sooner than it launches a product for each rare token.
  const DraftVocabulary vocabulary =
      engine_.setup().hardware.gpu
          ? DraftVocabulary{}
          : DraftVocabulary::for_text(request.tokens, engine_.vocabulary());
  std::vector<Token> tokens;
  const auto take_likeliest = [&](std::span<const float> logits) {
    tokens.push_back(vocabulary.token_at(cpu::argmax(logits)));
    return tokens.size() < depth ? std::optional(tokens.back()) : std::nullopt;
  };
  engine_.draft(request.state(), request.hidden_state, request.tokens.back(), take_likeliest, 1,
                vocabulary);
  return tokens;
}

void DraftHeadSource::observe(std::span<const BatchEntry> entries) {
  for (AcceptanceRate& rate : rates_) rate.fade(kFadePerBatch);
  for (const BatchEntry& entry : entries) {
    const BatchEntry::Draft& drafted = entry.draft;
    if (drafted.source != this) continue;
    const size_t verified =
        std::min(drafted.accepted + (entry.request.is_finished() ? 0 : 1), drafted.tokens.size());
    for (size_t i = 0; i < verified; ++i) rates_[i].observe(i < drafted.accepted);
  }
}

}  // namespace spillway
