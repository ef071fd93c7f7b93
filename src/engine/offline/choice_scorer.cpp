#include "engine/offline/choice_scorer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/arithmetic.h"
#include "engine/log_softmax.h"

namespace spillway {
namespace {

// The tokens of a choice that need rows.
std::span<const Token> stem(const std::vector<Token>& choice) {
  return std::span(choice).first(choice.size() - 1);
}

// Groups the choices so that in each group the stem of the last begins with those of the others.
std::vector<std::vector<size_t>> group_by_stem(const Question::Choices& choices,
                                               const std::vector<bool>& followed) {
  std::vector<size_t> order;
  for (size_t i = 0; i < choices.size(); ++i) {
    if (followed[i] && choices[i].size() > 1) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::ranges::lexicographical_compare,
                           [&](size_t i) { return stem(choices[i]); });
  std::vector<std::vector<size_t>> groups;
  std::span<const Token> last;
  for (const size_t i : order) {
    if (groups.empty() || common_prefix(last, stem(choices[i])) < last.size())
      groups.emplace_back();
    groups.back().push_back(i);
    last = stem(choices[i]);
  }
  return groups;
}

}  // namespace

ChoiceScorer::ChoiceScorer(Engine& engine, PromptQueue<Question>::Source source)
    : engine_(engine),
      queue_(std::move(source)),
      sequence_(engine.new_sequence()),
      after_prefix_(engine.new_sequence()),
      after_context_(engine.new_sequence()) {}

bool ChoiceScorer::step(const OnProgress& on_progress) {
  const size_t chunk = engine_.setup().plan.prefill_chunk;
  while (planned_rows_ < chunk) {
    auto drawn = queue_.draw();
    if (!drawn) break;
    plan(std::move(drawn->work), drawn->shared);
  }
  if (runs_.empty()) return false;

  std::vector<BatchItem> items;
  std::deque<std::vector<SnapshotRequest>> snapshots;
  double ending = 0;
  size_t room = chunk;
  while (room > 0 && items.size() < runs_.size()) {
    const Run& run = runs_[items.size()];
    const size_t rows = std::min(run.tokens.size() - run.done, room);
    items.push_back(run.take(sequence_, rows, snapshots.emplace_back()));
    if (run.is_last && run.done + rows == run.tokens.size()) ++ending;
    room -= rows;
  }
  const auto on_logits = [this](size_t item, size_t row, std::span<const float> logits) {
    runs_[item].score(runs_[item].done + row, logits);
  };
  const auto report = [&](ModelPart /*part*/, double share) {
    on_progress(static_cast<double>(scored_) + share * ending);
  };
  const auto busy = engine_.memory().mark_busy();
  engine_.run({items, on_logits, phase_with_prompt(chunk - room)}, report);
  advance(items);
  return true;
}

// A choice of one token needs no row of its own, and the first longer one needs no branch.
void ChoiceScorer::plan(Question question, size_t shared, std::vector<bool> followed) {
  const Branch start = find_start(question.context);
  last_context_ = std::exchange(question.context, {});
  const auto unshared = std::span(last_context_).subspan(start.length);
  if (followed.empty()) {
    followed = pruner_.predict(question, last_context_.size() - std::max(start.length, shared));
  }
  const auto scores = std::make_shared<Scores>(std::move(question), std::move(followed));
  const Question::Choices& choices = *scores->question.choices;

  Run run{scores, start, {unshared.begin(), unshared.end()}, unshared.size()};
  const bool has_recurrent_state = !sequence_.rewindable();
  if (has_recurrent_state && shared >= start.length + kLeastSharedPrefix) {
    run.snapshots.push_back({shared - start.length, &after_prefix_});
    prefix_length_ = shared;
  }
  for (std::vector<size_t>& group : group_by_stem(choices, scores->followed)) {
    if (run.tokens.size() > run.context_tokens) {
      if (has_recurrent_state && run.context_tokens > 0) {
        run.snapshots.push_back({run.context_tokens, &after_context_});
      }
      add(std::exchange(run, {scores, Branch{last_context_.size(), &after_context_}}));
    }
    std::ranges::copy(stem(choices[group.back()]), std::back_inserter(run.tokens));
    run.choices = std::move(group);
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

void ChoiceScorer::advance(std::span<const BatchItem> items) {
  // The sequence must have its pages to itself.
  after_prefix_.share_pages(sequence_, 0);
  after_context_.share_pages(sequence_, 0);
  ++totals_.passes;
  for (const BatchItem& item : items) {
    Run& run = runs_.front();
    run.done += item.tokens.size();
    planned_rows_ -= item.tokens.size();
    totals_.tokens += item.tokens.size();
    if (run.done < run.tokens.size()) break;
    ended_context_.resize(run.branch.length);
    std::ranges::copy(std::span(run.tokens).first(run.context_tokens),
                      std::back_inserter(ended_context_));
    if (run.is_last) conclude(*run.scores);
    runs_.pop_front();
  }
}

void ChoiceScorer::conclude(Scores& scores) {
  if (pruner_.settle(scores.question, scores.first_tokens, scores.sums, scores.followed)) {
    ++scored_;
    scores.question.on_scored(scores.sums);
  } else {
    scores.question.context = ended_context_;
    plan(std::move(scores.question), 0, std::move(scores.followed));
  }
}

BatchItem ChoiceScorer::Run::take(Sequence& sequence, size_t rows,
                                  std::vector<SnapshotRequest>& due) const {
  for (const auto& [after, into] : snapshots) {
    if (after > done && after <= done + rows) due.push_back({after - done, into});
  }
  const size_t first_wanted = std::max(done, minus(context_tokens, 1));
  return {&sequence, std::span(tokens).subspan(done, rows), minus(done + rows, first_wanted), due,
          done == 0 ? std::optional(branch) : std::nullopt};
}

void ChoiceScorer::Run::score(size_t token, std::span<const float> logits) const {
  const LogSoftmax log_probability(logits);
  const Question::Choices& all = *scores->question.choices;
  if (token < context_tokens) {
    for (const auto& choice : all) scores->first_tokens.push_back(log_probability(choice.front()));
    scores->sums = scores->first_tokens;
    return;
  }
  const size_t next = token - context_tokens + 1;
  for (const size_t i : choices) {
    if (next < all[i].size()) scores->sums[i] += log_probability(all[i][next]);
  }
}

}  // namespace spillway
