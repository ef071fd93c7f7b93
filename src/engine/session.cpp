#include "engine/session.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace spillway {

Session::Session(Engine& engine)
    : engine_(engine),
      sequence_(engine.new_sequence()),
      snapshot_(engine.new_sequence()),
      next_snapshot_(engine.new_sequence()),
      logits_(engine.vocabulary()) {}

TokenSource::Prefill Session::prefill(std::span<const Token> prompt, size_t stable,
                                      const Monitor& monitor) {
  if (prompt.empty()) throw Error("the prompt is empty; give it some text");
  engine_.check_length(prompt.size());
  // The last token is always computed, for its logits.
  const auto reusable = prompt.first(prompt.size() - 1);
  const size_t common = std::ranges::mismatch(reusable, tokens_).in1 - reusable.begin();
  if (common < tokens_.size()) rewind(common);

  const size_t reused = tokens_.size();
  stable = std::min(stable, reusable.size());
  if (stable == reused && !sequence_.rewindable()) snapshot_.assign(sequence_);
  const bool snapshot = stable > reused && !sequence_.rewindable();
  const SnapshotRequest request{stable - reused, &next_snapshot_};
  if (!append(prompt.subspan(reused), {&request, snapshot ? 1U : 0U}, monitor)) return {{}, reused};
  if (snapshot) {
    std::swap(snapshot_, next_snapshot_);
    next_snapshot_.truncate(0);
  }
  return {logits_, reused};
}

std::span<const float> Session::advance(Token token) {
  engine_.check_length(tokens_.size() + 1);
  append({&token, 1}, {}, {});
  return logits_;
}

void Session::rewind(size_t length) {
  if (sequence_.rewindable()) {
    sequence_.truncate(length);
  } else {
    if (snapshot_.length() > length) snapshot_.truncate(0);
    sequence_.assign(snapshot_);
  }
  tokens_.resize(sequence_.length());
}

bool Session::append(std::span<const Token> tokens, std::span<const SnapshotRequest> snapshots,
                     const Monitor& monitor) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  const StepItem item{&sequence_, tokens, 1, snapshots};
  const auto keep = [&](size_t /*item*/, size_t /*token*/, std::span<const float> logits) {
    std::ranges::copy(logits, logits_.begin());
  };
  const auto keep_going = [&](double share) {
    return !monitor || monitor(share * static_cast<double>(tokens.size()), tokens.size());
  };
  const auto recover = [&] {
    next_snapshot_.truncate(0);
    rewind(sequence_.length());
  };
  try {
    if (engine_.run_in_chunks({{&item, 1}, keep, keep_going})) return true;
  } catch (...) {
    recover();
    throw;
  }
  recover();
  return false;
}

}  // namespace spillway
