#include "engine/draft/drafter.h"

#include <algorithm>

#include "base/stopwatch.h"

namespace spillway {
namespace {

static_assert(1 + kMaxDraft < ExpertPool::kStreamingRows);

// Heads are trained for one token, and are right less often with each further one.
constexpr double kFirstHeadChance = 0.75;
constexpr double kLaterHeadChance = 0.6;
constexpr double kHeadFadePerStep = 0.99;
// After this many steps without a guess, the memory for taking guesses back goes to the experts.
constexpr size_t kIdleSteps = 64;

}  // namespace

Drafter::Drafter(Engine& engine, StateKeeper& keeper)
    : engine_(engine),
      keeper_(keeper),
      fixed_depth_(engine.setup().options.draft),
      head_odds_(kMaxDraft, Odds(kLaterHeadChance)) {
  head_odds_.front() = Odds(kFirstHeadChance);
  for (size_t answers = 1; answers <= kMaxStreams; ++answers) costs_.emplace_back(answers);
}

void Drafter::propose(std::span<Stream* const> streams) {
  const auto is_new = [](const Stream* stream) {
    return stream->length() == stream->prompt_tokens;
  };
  if (std::ranges::any_of(streams, is_new)) std::ranges::for_each(costs_, &StepCosts::forget_plain);
  StepCosts& costs = costs_.at(streams.size() - 1);
  const size_t rows = std::min(1 + kMaxDraft, engine_.setup().plan.prefill_chunk);
  size_t room = minus(rows, streams.size());
  if (fixed_depth_ == 0 || room == 0 || (!fixed_depth_ && costs.needs_plain_step())) return;

  std::vector<Offer> offers;
  offers.reserve(streams.size());
  for (Stream* stream : streams) {
    const size_t most =
        keeper_.room_for_guesses(*stream, std::min(fixed_depth_.value_or(room), room));
    offers.push_back(best_offer(*stream, most, costs));
  }
  const Depths chosen = choose_depths(offers, room, costs);
  for (size_t i = 0; i < streams.size(); ++i) {
    Stream& stream = *streams[i];
    const size_t wanted = fixed_depth_ ? offers[i].chances.size() : chosen.of_offers[i];
    const size_t depth = keeper_.reserve_guesses(stream, std::min(wanted, room));
    if (depth == 0) continue;
    room -= depth;
    stream.draft.from_head = offers[i].from_head;
    if (stream.draft.from_head) {
      guess_with_head(stream, depth, costs);
    } else {
      stream.draft.guesses = stream.lookup.guess(stream.tokens, depth);
    }
  }
}

Offer Drafter::best_offer(Stream& stream, size_t most, const StepCosts& costs) const {
  stream.lookup.follow(stream.tokens);
  Offer copied{stream.lookup.chances(most)};
  if (stream.seed.empty() || stream.seeded_at != stream.length()) return copied;
  Offer computed{head_chances(most), true};
  const auto speedup = [&](const Offer& offer) {
    return choose_depths({&offer, 1}, most, costs).speedup;
  };
  return !fixed_depth_ && speedup(copied) >= speedup(computed) ? copied : computed;
}

std::vector<double> Drafter::head_chances(size_t most) const {
  std::vector<double> chances(most);
  double chance = 1;
  for (size_t i = 0; i < most; ++i) chances[i] = chance *= head_odds_[i].chance();
  return chances;
}

void Drafter::guess_with_head(Stream& stream, size_t depth, StepCosts& costs) {
  std::vector<Token>& guesses = stream.draft.guesses;
  const Stopwatch guessing;
  engine_.draft(
      stream.state(), stream.seed, stream.tokens.back(), [&](std::span<const float> logits) {
        guesses.push_back(static_cast<Token>(std::ranges::max_element(logits) - logits.begin()));
        return guesses.size() < depth ? std::optional(guesses.back()) : std::nullopt;
      });
  costs.observe_head(guesses.size(), guessing.seconds());
}

void Drafter::learn(std::span<Stream* const> streams, double seconds) {
  for (Odds& odds : head_odds_) odds.fade(kHeadFadePerStep);
  size_t guesses = 0;
  for (const Stream* stream : streams) {
    const Stream::Draft& draft = stream->draft;
    guesses += draft.guesses.size();
    stats_.accepted += draft.accepted;
    const size_t judged = std::min(draft.accepted + (stream->ended ? 0 : 1), draft.guesses.size());
    for (size_t i = 0; i < judged && draft.from_head; ++i)
      head_odds_[i].observe(i < draft.accepted);
  }
  stats_.passes += streams.size();
  stats_.drafted += guesses;
  costs_.at(streams.size() - 1).observe_step(guesses, seconds);
  plain_steps_ = guesses == 0 ? plain_steps_ + 1 : 0;
  if (plain_steps_ == kIdleSteps) keeper_.free_spares();
}

}  // namespace spillway
