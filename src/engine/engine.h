#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/progress.h"
#include "checkpoint/checkpoint.h"
#include "engine/memory/memory_manager.h"
#include "engine/planning/setup.h"
#include "experts/expert_pool.h"
#include "models/drafting.h"
#include "models/forward_pass.h"
#include "state/sequence.h"

namespace spillway {

// A loaded model within its memory budgets. One thread uses it at a time.
class Engine {
 public:
  // Is called after each part of a forward pass, with the share of the work that is done.
  using OnPart = std::function<void(ModelPart part, double progress)>;

  // `checkpoint` must outlive the engine. Load the tokenizer first: the budget counts what the
  // process already holds. `progress` counts bytes.
  Engine(const Checkpoint& checkpoint, const EngineOptions& options, const Progress& progress)
      : Engine(Setup(checkpoint, options, Hardware(options)), progress) {}
  Engine(Setup setup, const Progress& progress);

  const Setup& setup() const { return setup_; }
  size_t context() const { return setup_.plan.context; }
  size_t vocabulary() const { return setup_.model->vocabulary(); }
  MemoryManager& memory() { return memory_; }
  // The context follows the budgets. Throws, and changes nothing, if they would not hold a sequence
  // of `longest` tokens. State that is then over the limit is the caller's to free.
  void set_budgets(const Budgets& budgets, size_t longest);

  ExpertStats expert_stats() const { return experts_->stats(); }
  ExpertMap expert_map() const;
  // Returns once the experts that are being loaded in the background are in RAM, and as many of
  // them as there is room for in VRAM.
  void warm_up();
  // Copies to VRAM what has reached RAM, while there are empty slots.
  void fill_vram(FunctionRef<bool()> keep_going);
  // For the next run, if the options say so.
  void save_usage() const;

  // The sequence must not outlive the engine.
  Sequence new_sequence();
  // Throws, with the remedy, if a sequence cannot be this long.
  void check_length(size_t tokens) const;
  // Throws if the prompt cannot be run.
  void check_prompt(std::span<const Token> tokens) const;

  uint64_t state_bytes_in_use() const;
  size_t count_leaked_slots();

  // Begins a pass of up to prefill_chunk tokens, which the caller advances while it has marked the
  // memory busy. With `parallel` above 1, a second pass of up to kDecodeRows may run beside it.
  ForwardPass begin(const ForwardBatch& batch);
  // Runs such a pass to its end.
  void run(const ForwardBatch& batch, const OnPart& on_part = {});
  // Runs one item of any length, a chunk at a time. If that throws, the sequence keeps the chunks
  // that were finished.
  void run_in_chunks(const BatchItem& item, const ForwardBatch::OnLogits& on_logits,
                     const OnPart& on_part = {},
                     const ForwardBatch::ForceRoutes& force_routes = {});
  // As draft() in models/drafting.h.
  void draft(Sequence& sequence, std::span<const float> hidden_state, Token next, OnDraft on_draft,
             size_t top_k = SIZE_MAX, const DraftVocabulary& vocabulary = {});

 private:
  std::span<Workspace> workspaces_for(size_t rows);
  void check_tokens(std::span<const Token> tokens) const;

  Setup setup_;
  std::unique_ptr<ExpertPool> experts_;
  MemoryManager memory_;
  // One of each for every stage.
  std::vector<Workspace> workspaces_;
  std::vector<Workspace> decode_workspaces_;
  std::vector<StatePool> state_;
};

}  // namespace spillway
