#include "engine/stream.h"

namespace spillway {
namespace {

void append(Stream& stream, Job::Choice choice) {
  stream.tokens.push_back(choice.token);
  stream.at_landmark = choice.landmark;
  Stream::Draft& draft = stream.draft;
  // A snapshot is wanted of the state before a landmark, so the step ends there.
  if (draft.accepted < draft.guesses.size() && draft.guesses[draft.accepted] == choice.token &&
      !choice.landmark) {
    ++draft.accepted;
  }
}

}  // namespace

StepItem Stream::item() {
  const auto own = std::span(tokens).subspan(length(), rows);
  fed.assign(own.begin(), own.end());
  fed.insert(fed.end(), draft.guesses.begin(), draft.guesses.end());
  const size_t to_choose_from = rows == left() ? 1 + draft.guesses.size() : 0;
  return {&state(), fed, is_scoring() ? rows : to_choose_from, requests};
}

void Stream::deliver(size_t row, std::span<const float> logits) {
  if (row >= kept_rows()) return;
  const size_t position = length() + row;
  tell([&](Job& told) {
    if (position + 1 < tokens.size()) {
      if (position == scored) told.on_prompt_logits(scored++, logits);
    } else if (const std::optional<Job::Choice> choice = told.choose(logits)) {
      append(*this, *choice);
    } else {
      ended = true;
    }
  });
}

}  // namespace spillway
