#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "engine/draft/depths.h"
#include "engine/draft/draft_stats.h"
#include "engine/engine.h"
#include "engine/state_keeper.h"
#include "engine/stream.h"

namespace spillway {

// Guesses how answers go on, so that one step can verify several tokens. A guess stands only if it
// is the very token that the job then chooses, so no answer changes, whatever the sampler.
class Drafter {
 public:
  Drafter(Engine& engine, StateKeeper& keeper);

  // Before a step that takes only the last token of each of these answers.
  void propose(std::span<Stream* const> streams);
  // After that step, which took `seconds`.
  void learn(std::span<Stream* const> streams, double seconds);

  const DraftStats& stats() const { return stats_; }

 private:
  Offer best_offer(Stream& stream, size_t most, const StepCosts& costs) const;
  std::vector<double> head_chances(size_t most) const;
  void guess_with_head(Stream& stream, size_t depth, StepCosts& costs);

  Engine& engine_;
  StateKeeper& keeper_;
  std::optional<size_t> fixed_depth_;
  std::vector<StepCosts> costs_;  // for steps of 1 answer, 2 and so on
  std::vector<Odds> head_odds_;   // by depth, given that those before were right
  size_t plain_steps_ = 0;        // in a row
  DraftStats stats_;
};

}  // namespace spillway
