#include "engine/bulk/choice_scorer.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "engine/log_softmax.h"

namespace spillway {
namespace {

Sequence new_sequence(Engine& engine) {
  const std::unique_lock busy = engine.hold();
  return engine.new_sequence();
}

}  // namespace

ChoiceScorer::ChoiceScorer(Engine& engine, Intake<Question>::Source source)
    : engine_(engine),
      intake_(std::move(source)),
      sequence_(new_sequence(engine)),
      after_prefix_(new_sequence(engine)),
      after_context_(new_sequence(engine)) {}

bool ChoiceScorer::step(const OnProgress& on_progress) {
  const size_t chunk = engine_.setup().plan.prefill_chunk;
  while (planned_rows_ < chunk) {
    auto drawn = intake_.draw();
    if (!drawn) break;
    plan(std::move(drawn->work), drawn->shared);
  }
  if (runs_.empty()) return false;

  std::vector<StepItem> items;
  std::deque<std::vector<SnapshotRequest>> snapshots;
  double ending = 0;
  for (size_t room = chunk; room > 0 && items.size() < runs_.size();) {
    const Run& run = runs_[items.size()];
    const size_t rows = std::min(run.tokens.size() - run.done, room);
    items.push_back(run.take(sequence_, rows, snapshots.emplace_back()));
    if (run.is_last && run.done + rows == run.tokens.size()) ++ending;
    room -= rows;
  }
  const auto on_logits = [this](size_t item, size_t row, std::span<const float> logits) {
    runs_[item].score(runs_[item].done + row, logits);
  };
  const auto keep_going = [&](double share) {
    on_progress(static_cast<double>(scored_) + share * ending);
    return true;
  };
  const std::unique_lock busy = engine_.hold();
  engine_.run({items, on_logits, keep_going});
  advance(items);
  return true;
}

// A choice of one token needs no row of its own, and the first longer one needs no branch.
void ChoiceScorer::plan(Question question, size_t shared) {
  const Branch start = find_start(question.context);
  last_context_ = std::exchange(question.context, {});
  const auto scores = std::make_shared<Scores>(std::move(question));
  const Question::Choices& choices = *scores->question.choices;
  scores->sums.resize(choices.size());

  const auto unshared = std::span(last_context_).subspan(start.length);
  Run run{scores, start, {unshared.begin(), unshared.end()}, unshared.size()};
  const bool has_fixed_state = !sequence_.rewindable();
  if (has_fixed_state && shared >= start.length + kLeastSharedPrefix) {
    run.snapshots.push_back({shared - start.length, &after_prefix_});
    prefix_length_ = shared;
  }
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i].size() == 1) continue;
    if (run.tokens.size() > run.context_tokens) {
      if (has_fixed_state && run.context_tokens > 0) {
        run.snapshots.push_back({run.context_tokens, &after_context_});
      }
      add(std::exchange(run, {scores, Branch{last_context_.size(), &after_context_}}));
    }
    run.choice = i;
    run.tokens.insert(run.tokens.end(), choices[i].begin(), choices[i].end() - 1);
  }
  run.is_last = true;
  add(std::move(run));
}

// The last token is always computed, for its logits.
Branch ChoiceScorer::find_start(std::span<const Token> context) {
  const size_t common = std::min(common_prefix(context, last_context_), context.size() - 1);
  if (sequence_.rewindable()) return {common};
  if (common < prefix_length_) prefix_length_ = 0;
  return {prefix_length_, prefix_length_ > 0 ? &after_prefix_ : nullptr};
}

void ChoiceScorer::add(Run run) {
  planned_rows_ += run.tokens.size();
  runs_.push_back(std::move(run));
}

void ChoiceScorer::advance(std::span<const StepItem> items) {
  // The sequence must have its pages to itself.
  after_prefix_.share_pages(sequence_, 0);
  after_context_.share_pages(sequence_, 0);
  ++totals_.passes;
  for (const StepItem& item : items) {
    Run& run = runs_.front();
    run.done += item.tokens.size();
    planned_rows_ -= item.tokens.size();
    totals_.tokens += item.tokens.size();
    if (run.done < run.tokens.size()) break;
    if (run.is_last) {
      ++scored_;
      run.scores->question.on_scored(run.scores->sums);
    }
    runs_.pop_front();
  }
}

StepItem ChoiceScorer::Run::take(Sequence& sequence, size_t rows,
                                 std::vector<SnapshotRequest>& due) const {
  for (const auto& [after, into] : snapshots) {
    if (after > done && after <= done + rows) due.push_back({after - done, into});
  }
  const size_t first_wanted = std::max(done, minus(context_tokens, 1));
  return {&sequence, std::span(tokens).subspan(done, rows), minus(done + rows, first_wanted), due,
          done == 0 ? branch : std::nullopt};
}

void ChoiceScorer::Run::score(size_t token, std::span<const float> logits) const {
  const LogSoftmax log_probability(logits);
  const Question::Choices& choices = *scores->question.choices;
  if (token >= context_tokens) {
    scores->sums[choice] += log_probability(choices[choice][token - context_tokens + 1]);
    return;
  }
  for (size_t i = 0; i < choices.size(); ++i) scores->sums[i] += log_probability(choices[i][0]);
}

}  // namespace spillway
