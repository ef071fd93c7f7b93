#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "engine/draft/prompt_lookup.h"
#include "engine/job.h"
#include "engine/reuse/snapshot_plan.h"
#include "models/step.h"

namespace spillway {

// A job, and how far the scheduler has got with it.
struct Stream {
  // One that the step under way is taking.
  struct PendingSnapshot {
    SnapshotPlan::Mark mark;
    Sequence state;
  };

  // Tokens that the step under way takes after the stream's own, in the hope that they are chosen.
  struct Draft {
    std::vector<Token> guesses;
    bool from_head = false;
    size_t accepted = 0;
    // The state before each guess, unless it can be rewound.
    std::vector<Sequence> fallbacks;
  };

  explicit Stream(std::shared_ptr<Job> to_run)
      : job(std::move(to_run)),
        tokens(job->prompt().begin(), job->prompt().end()),
        prompt_tokens(tokens.size()),
        plan(job->landmarks(), prompt_tokens) {}

  bool has_state() const { return sequence.has_value(); }
  Sequence& state() {
    if (!sequence) throw std::logic_error("a stream runs only once it has started");
    return *sequence;
  }
  size_t length() const { return sequence ? sequence->length() : 0; }
  size_t left() const { return tokens.size() - length(); }
  bool is_decoding() const { return tokens.size() > prompt_tokens && left() == 1; }
  bool is_scoring() const { return job && job->scores_prompt() && scored + 1 < prompt_tokens; }

  // Its part in the step under way, and what it does with that step's logits.
  StepItem item();
  void deliver(size_t row, std::span<const float> logits);
  size_t kept_rows() const { return rows + draft.accepted; }

  // Calls the job, unless it has ended. If that throws, it ends.
  void tell(const auto& call) {
    try {
      if (!ended) call(*job);
    } catch (...) {
      fail();
    }
  }
  // With the exception that is being handled.
  void fail() {
    if (!ended) failure = std::current_exception();
    ended = true;
  }

  std::shared_ptr<Job> job;   // null once it has been told of its end
  std::vector<Token> tokens;  // the prompt's, then those chosen
  size_t prompt_tokens;
  SnapshotPlan plan;

  std::optional<Sequence> sequence;  // none while it waits
  std::optional<size_t> reused;      // when it first started
  size_t last_snapshot = 0;
  size_t scored = 0;

  PromptLookup lookup;
  std::vector<float> seed;        // for the draft head
  size_t seeded_at = 0;           // the length at which it holds
  std::vector<uint16_t> routing;  // that is yet to be written to a trace

  // Of the step under way.
  size_t rows = 0;         // without the guesses
  std::vector<Token> fed;  // with them
  Draft draft;
  double share_done = 0;
  std::vector<PendingSnapshot> snapshots;
  std::vector<SnapshotRequest> requests;
  bool at_landmark = false;

  bool ended = false;
  std::exception_ptr failure;
};

}  // namespace spillway
