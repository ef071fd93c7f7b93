#pragma once

#include <cstddef>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"
#include "engine/setup.h"
#include "experts/expert_pool.h"
#include "models/step.h"
#include "state/sequence.h"

namespace spillway {

// A loaded model within a memory budget. One thread uses it at a time.
class Engine {
 public:
  // `checkpoint` must outlive the engine. Load the tokenizer first: the budget counts what the
  // process already holds. `progress` counts bytes.
  Engine(const Checkpoint& checkpoint, const EngineOptions& options, const Progress& progress);

  const Setup& setup() const { return setup_; }
  size_t context() const { return setup_.plan.context; }
  size_t vocabulary() const { return setup_.model.shape().vocabulary; }
  ExpertStats expert_stats() const { return experts_.stats(); }
  // Returns once the experts that are being loaded in the background are in RAM.
  void wait_until_warm() { experts_.wait_for_prefetches(); }

  // It must not outlive the engine.
  Sequence new_sequence() { return Sequence(state_); }
  // Throws, with the remedy, if a sequence cannot be this long.
  void check_length(size_t tokens) const;

  // Takes up to prefill_chunk tokens. Returns false if cancelled.
  bool run(const Step& step);
  // A step of one item of any length, run a chunk at a time. If it is cancelled or throws, the
  // sequence keeps the chunks that were finished.
  bool run_in_chunks(const Step& step);

 private:
  void check_tokens(std::span<const Token> tokens) const;

  Setup setup_;
  Workspace workspace_;
  ExpertPool experts_;
  StatePool state_;
};

}  // namespace spillway
