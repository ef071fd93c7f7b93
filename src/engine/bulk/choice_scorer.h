#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/bulk/intake.h"
#include "engine/bulk/worker.h"
#include "engine/engine.h"

namespace spillway {

// A text, and the ways in which it might go on. None is empty, and each fits the context.
struct Question {
  using Choices = std::vector<std::vector<Token>>;

  std::vector<Token> context;
  std::shared_ptr<const Choices> choices;
  // Is given the log-likelihood of each choice.
  std::function<void(std::span<const double>)> on_scored;

  std::span<const Token> prompt() const { return context; }
};

// Scores choices with no decoding. A question's state is of no use once a layer has passed it, so
// all questions take turns in one sequence, branching from what they share. Only the workspace
// limits how many a pass takes.
class ChoiceScorer final : public BulkWorker {
 public:
  ChoiceScorer(Engine& engine, Intake<Question>::Source source);

  bool step(const OnProgress& on_progress) override;
  Totals totals() const override { return totals_; }

 private:
  struct Scores {
    Question question;
    std::vector<double> sums;
  };

  // Tokens that follow one another: some of a context, then all of a choice but its last.
  struct Run {
    std::shared_ptr<Scores> scores;
    std::optional<Branch> branch;
    std::vector<Token> tokens;
    size_t context_tokens = 0;  // of those
    size_t choice = 0;
    std::vector<SnapshotRequest> snapshots;
    bool is_last = false;  // of its question
    size_t done = 0;

    StepItem take(Sequence& sequence, size_t rows, std::vector<SnapshotRequest>& due) const;
    void score(size_t token, std::span<const float> logits) const;
  };

  void plan(Question question, size_t shared);
  Branch find_start(std::span<const Token> context);
  void add(Run run);
  void advance(std::span<const StepItem> items);

  Engine& engine_;
  Intake<Question> intake_;
  Sequence sequence_;
  // Fixed state after the prefix that questions share, and after the last context.
  Sequence after_prefix_;
  Sequence after_context_;
  size_t prefix_length_ = 0;
  std::vector<Token> last_context_;

  std::deque<Run> runs_;
  size_t planned_rows_ = 0;
  size_t scored_ = 0;
  Totals totals_;
};

}  // namespace spillway
