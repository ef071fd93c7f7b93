#pragma once

#include <cstddef>
#include <vector>

#include "engine/engine.h"
#include "engine/scheduling/batch_entry.h"
#include "engine/speculation/acceptance_rate.h"
#include "engine/speculation/depths.h"

namespace spillway {

// A way to draft the next tokens of an answer.
class DraftSource {
 public:
  virtual ~DraftSource() = default;

  // What it could draft for the request now: up to `most` tokens, or perhaps none.
  virtual Proposal propose(ScheduledRequest& request, size_t most) = 0;
  // The first `depth` tokens of that proposal.
  virtual std::vector<Token> draft(ScheduledRequest& request, size_t depth) = 0;
  // After every decode batch, whichever sources drafted for it.
  virtual void observe(std::span<const BatchEntry> /*entries*/) {}
};

// Prompt lookup, which needs no weights. What it has learned is in each request.
class LookupSource final : public DraftSource {
 public:
  Proposal propose(ScheduledRequest& request, size_t most) override {
    request.lookup.follow(request.tokens);
    return {request.lookup.chances(most)};
  }
  std::vector<Token> draft(ScheduledRequest& request, size_t depth) override {
    return request.lookup.draft(request.tokens, depth);
  }
};

// The model's own multi-token prediction (MTP) head, run greedily.
class DraftHeadSource final : public DraftSource {
 public:
  explicit DraftHeadSource(Engine& engine);

  Proposal propose(ScheduledRequest& request, size_t most) override;
  std::vector<Token> draft(ScheduledRequest& request, size_t depth) override;
  void observe(std::span<const BatchEntry> entries) override;

 private:
  Engine& engine_;
  std::vector<AcceptanceRate> rates_;  // by depth, given that the tokens before were accepted
};

}  // namespace spillway
