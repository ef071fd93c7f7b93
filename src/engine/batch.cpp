#include "engine/batch.h"

namespace spillway {
namespace {

StepItem item_for(Stream& stream) {
  // The token that it chooses is appended while the step still looks at these.
  stream.tokens.reserve(round_up(stream.tokens.size() + 1, 1024));
  const size_t last_only = stream.rows == stream.left() ? 1 : 0;
  return {&stream.state(), std::span(stream.tokens).subspan(stream.length(), stream.rows),
          stream.is_scoring() ? stream.rows : last_only, stream.requests};
}

void deliver(Stream& stream, size_t position, std::span<const float> logits) {
  stream.tell([&](Job& job) {
    if (position + 1 < stream.tokens.size()) {
      if (position == stream.scored) job.on_prompt_logits(stream.scored++, logits);
    } else if (const std::optional<Job::Choice> choice = job.choose(logits)) {
      stream.tokens.push_back(choice->token);
      stream.at_landmark = choice->landmark;
    } else {
      stream.ended = true;
    }
  });
}

void report_progress(Stream& stream, double share) {
  stream.share_done = share;
  const size_t first = stream.reused.value_or(0);
  if (stream.length() < first || stream.length() >= stream.prompt_tokens) return;
  const double done =
      static_cast<double>(stream.length() - first) + share * static_cast<double>(stream.rows);
  stream.tell([&](Job& job) { job.on_prefill(done, stream.prompt_tokens - first); });
}

}  // namespace

Batch::~Batch() {
  for (Stream* stream : streams_) {
    stream->snapshots.clear();
    stream->rows = 0;
    stream->share_done = 0;
  }
}

void Batch::add(Stream& stream, size_t rows) {
  stream.rows = rows;
  streams_.push_back(&stream);
  rows_ += rows;
}

void Batch::run(const std::function<bool()>& pause) {
  bool finished = false;
  try {
    finished = run_step(pause);
  } catch (...) {
    for (Stream* stream : streams_) stream->fail();
  }
  if (finished) return;
  for (Stream* stream : streams_) {
    // Its fixed state is part of the way through the step.
    if (!stream->state().rewindable()) stream->sequence.reset();
  }
}

bool Batch::run_step(const std::function<bool()>& pause) {
  keeper_.trim();
  std::vector<StepItem> items;
  items.reserve(streams_.size());
  for (Stream* stream : streams_) {
    keeper_.request_snapshots(*stream);
    items.push_back(item_for(*stream));
  }
  const auto on_logits = [this](size_t item, size_t token, std::span<const float> logits) {
    deliver(*streams_[item], streams_[item]->length() + token, logits);
  };
  const auto keep_going = [&](double share) {
    for (Stream* stream : streams_) report_progress(*stream, share);
    return !pause || pause();
  };
  if (!engine_.run({items, on_logits, keep_going})) return false;
  for (Stream* stream : streams_) keeper_.keep_snapshots(*stream);
  return true;
}

}  // namespace spillway
