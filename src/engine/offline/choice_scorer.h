#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/offline/choice_pruner.h"
#include "engine/offline/offline_worker.h"
#include "engine/offline/prompt_queue.h"
#include "engine/offline/question.h"

namespace spillway {

// Scores choices with no decoding. A question's state is of no use once a layer has passed it, so
// all questions take turns in one sequence, branching from what they share. Only the workspace
// limits how many a pass takes. A question with optional choices may end after later ones.
class ChoiceScorer final : public OfflineWorker {
 public:
  ChoiceScorer(Engine& engine, PromptQueue<Question>::Source source);

  bool step(const OnProgress& on_progress) override;
  Totals totals() const override { return totals_; }

 private:
  struct Scores {
    Question question;           // without its context
    std::vector<bool> followed;  // the choices that are scored past their first token
    std::vector<double> first_tokens;
    std::vector<double> sums;
  };

  // Tokens that follow one another: some of a context, then all of a choice but its last.
  struct Run {
    std::shared_ptr<Scores> scores;
    Branch branch;
    std::vector<Token> tokens;
    size_t context_tokens = 0;    // of those
    std::vector<size_t> choices;  // that go no further than these tokens and one more
    std::vector<SnapshotRequest> snapshots;
    bool is_last = false;  // of its question
    size_t done = 0;

    BatchItem take(Sequence& sequence, size_t rows, std::vector<SnapshotRequest>& due) const;
    void score(size_t token, std::span<const float> logits) const;
  };

  // Without `followed`, the pruner decides.
  void plan(Question question, size_t shared, std::vector<bool> followed = {});
  Branch find_start(std::span<const Token> context);
  void add(Run run);
  void advance(std::span<const BatchItem> items);
  void conclude(Scores& scores);

  Engine& engine_;
  PromptQueue<Question> queue_;
  Sequence sequence_;
  // Recurrent state after the prefix that questions share, and after the last context.
  Sequence after_prefix_;
  Sequence after_context_;
  size_t prefix_length_ = 0;
  std::vector<Token> last_context_;
  // That of the run that ended last. Runs hold only what they add, and this is rebuilt from them.
  std::vector<Token> ended_context_;
  ChoicePruner pruner_;

  std::deque<Run> runs_;
  size_t planned_rows_ = 0;
  size_t scored_ = 0;
  Totals totals_;
};

}  // namespace spillway
