#include "engine/scheduling/batch.h"

#include <algorithm>

namespace spillway {
namespace {

AcceptedTokens accepted_tokens(const BatchEntry& entry, size_t draft_state_size) {
  ScheduledRequest& request = entry.request;
  request.hidden_state.resize(draft_state_size);
  request.hidden_state_at = request.computed() + entry.kept_rows();
  // Nothing follows the end of an answer, so any token will do there.
  const Token next = request.tokens[std::min(request.hidden_state_at, request.tokens.size() - 1)];
  return {entry.kept_rows(), next, request.hidden_state};
}

}  // namespace

Batch::~Batch() {
  for (const BatchEntry& entry : entries_) entry.request.in_batch = false;
}

void Batch::add(ScheduledRequest& request, size_t rows) {
  entries_.push_back({request, rows});
  request.in_batch = true;
  rows_ += rows;
  if (!entries_.back().is_decode) prompt_rows_ += rows;
}

void Batch::advance() {
  if (!pass_) {
    begin();
    report_progress(0);
    return;
  }
  pass_->advance();
  context_.engine.memory().poll();
  report_progress(pass_->progress());
  if (done()) finish();
}

void Batch::begin() {
  if (prompt_rows_ == 0) {
    const Stopwatch drafting;
    context_.drafter.propose(entries_);
    context_.work.decode.drafts += drafting.seconds();
  }
  for (BatchEntry& entry : entries_) {
    context_.kv_cache.plan_snapshots(entry);
    items_.push_back(entry.to_item());
  }

  input_.items = items_;
  input_.phase = phase_with_prompt(prompt_rows_);
  input_.on_logits = [this](size_t item, size_t row, std::span<const float> logits) {
    const Stopwatch sampling;
    entries_[item].deliver(row, logits);
    sampling_seconds_ += sampling.seconds();
  };
  input_.accepted = [this](size_t item) {
    return accepted_tokens(entries_[item], context_.engine.setup().model->draft_state_size());
  };
  // A batch that decodes is never paused, so no other comes between it and collect().
  if (context_.recorder && prompt_rows_ < rows_) {
    input_.on_routes = [this](size_t layer, std::span<const Route> routes) {
      context_.recorder->observe(layer, routes);
    };
  }
  experts_before_ = context_.engine.expert_stats();
  running_ = {};
  pass_.emplace(context_.engine.begin(input_));
}

void Batch::report_progress(double progress) {
  context_.work.prefill_tokens += (progress - progress_) * static_cast<double>(prompt_rows_);
  progress_ = progress;
  if (prompt_rows_ == 0 || done()) return;
  for (const BatchEntry& entry : entries_) {
    ScheduledRequest& request = entry.request;
    const size_t cached = request.cached_tokens.value_or(0);
    if (request.computed() < cached || request.computed() >= request.prompt_tokens) continue;
    const double tokens = static_cast<double>(request.computed() - cached) +
                          progress * static_cast<double>(entry.rows);
    request.notify(
        [&](Request& callbacks) { callbacks.on_prefill(tokens, request.prompt_tokens - cached); });
  }
}

void Batch::finish() {
  if (prompt_rows_ == 0) context_.drafter.observe(entries_, running_.seconds());
  ++context_.work.batches;
  context_.work.batched_tokens += rows_;
  count_decode();

  size_t first_row = 0;
  for (BatchEntry& entry : entries_) {
    if (context_.recorder && entry.is_decode) {
      context_.recorder->collect(first_row, entry.kept_rows(), entry.request.routing);
    }
    first_row += entry.input.size();
    context_.kv_cache.roll_back_rejected(entry);
  }
  for (BatchEntry& entry : entries_) context_.kv_cache.keep_snapshots(entry);
}

void Batch::count_decode() {
  size_t tokens = 0;
  for (const BatchEntry& entry : entries_) tokens += entry.is_decode ? entry.kept_rows() : 0;
  context_.work.decoded_tokens += tokens;
  if (prompt_rows_ > 0) return;
  const ExpertStats experts = context_.engine.expert_stats() - experts_before_;
  DecodeTime& time = context_.work.decode;
  time.tokens += tokens;
  time.disk += experts.wait_seconds;
  time.experts += experts.compute_seconds;
  time.sampling += sampling_seconds_;
  time.layers +=
      running_.seconds() - experts.wait_seconds - experts.compute_seconds - sampling_seconds_;
}

}  // namespace spillway
