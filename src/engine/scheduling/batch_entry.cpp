#include "engine/scheduling/batch_entry.h"

#include <optional>

namespace spillway {

BatchItem BatchEntry::to_item() {
  const size_t first = request.computed();
  const auto own = std::span(request.tokens).subspan(first, rows);
  input.assign(own.begin(), own.end());
  input.insert(input.end(), draft.tokens.begin(), draft.tokens.end());

  for (auto& [point, state] : snapshots)
    snapshot_requests.push_back({point.position - first, &state});
  for (size_t i = 0; i < draft.rollbacks.size(); ++i) {
    snapshot_requests.push_back({rows + i, &draft.rollbacks[i]});
  }
  const size_t to_sample = rows == request.remaining() ? 1 + draft.tokens.size() : 0;
  if (request.is_scoring()) return {&request.state(), input, rows, snapshot_requests};
  return {&request.state(),  input, to_sample,
          snapshot_requests, {},    request.callbacks->needed_logits(to_sample)};
}

void BatchEntry::deliver(size_t row, std::span<const float> logits) {
  if (row >= kept_rows()) return;
  const size_t position = request.computed() + row;
  request.notify([&](Request& callbacks) {
    if (position + 1 < request.tokens.size()) {
      if (position == request.scored) callbacks.on_prompt_logits(request.scored++, logits);
    } else if (const std::optional<Request::SampledToken> choice = callbacks.sample(logits)) {
      request.tokens.push_back(choice->token);
      at_breakpoint = choice->breakpoint;
      // The prefix cache wants the state before a breakpoint, so no draft is accepted past one.
      if (draft.accepted < draft.tokens.size() && draft.tokens[draft.accepted] == choice->token &&
          !at_breakpoint) {
        ++draft.accepted;
      }
    } else {
      request.finish();
    }
  });
}

}  // namespace spillway
