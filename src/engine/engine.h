#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"
#include "engine/memory_watch.h"
#include "engine/setup.h"
#include "experts/expert_pool.h"
#include "models/step.h"
#include "state/sequence.h"

namespace spillway {

// A loaded model within its memory budgets. One thread uses it at a time.
class Engine {
 public:
  // `checkpoint` must outlive the engine. Load the tokenizer first: the budget counts what the
  // process already holds. `progress` counts bytes.
  Engine(const Checkpoint& checkpoint, const EngineOptions& options, const Progress& progress)
      : Engine(Setup(checkpoint, options, Hardware(options)), progress) {}
  Engine(Setup setup, const Progress& progress);

  const Setup& setup() const { return setup_; }
  size_t context() const { return setup_.plan.context; }
  size_t vocabulary() const { return setup_.model->vocabulary(); }
  ExpertStats expert_stats() const { return experts_->stats(); }
  // Returns once the experts that are being loaded in the background are in RAM, and as many of
  // them as there is room for in VRAM.
  void warm_up();
  // Fits the caches to what other programs leave. That also happens by itself, a moment later.
  void rebalance();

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
  void share_memories();
  void check_tokens(std::span<const Token> tokens) const;

  Setup setup_;
  std::unique_ptr<ExpertPool> experts_;
  std::recursive_mutex experts_lock_;
  std::deque<SharedMemory> memories_;  // RAM, then any VRAM
  // One of each for every stage.
  std::vector<Workspace> workspaces_;
  std::vector<StatePool> state_;
  std::unique_ptr<MemoryWatch> watch_;
};

}  // namespace spillway
