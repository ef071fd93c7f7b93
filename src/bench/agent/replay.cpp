#include "bench/agent/replay.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace spillway::agent {
namespace {

// Of the `tokens` of an earlier request, about how many this one starts with. With no tokenizer at
// hand, each byte of the earlier one's other messages is taken for a token, which errs low.
size_t shared_tokens(const Request& request, const Request& earlier, size_t tokens) {
  if (request.tools != earlier.tools) return 0;
  const auto parted = std::ranges::mismatch(earlier.messages, request.messages).in1;
  if (parted == earlier.messages.begin()) return 0;
  for (auto rest = parted; rest != earlier.messages.end(); ++rest) {
    tokens = minus(tokens, rest->dump().size());
  }
  return tokens;
}

}  // namespace

std::vector<PlayedTurn> play(const Endpoint& endpoint, const Workload& workload, size_t max_tokens,
                             FunctionRef<void()> on_turn) {
  std::vector<PlayedTurn> played;
  for (const auto& [kind, request] : workload) {
    size_t known = 0;
    for (size_t i = 0; i < played.size(); ++i) {
      const size_t tokens = played[i].answer.prompt_tokens.value_or(0);
      known = std::max(known, shared_tokens(request, workload[i].request, tokens));
    }
    PlayedTurn& turn = played.emplace_back(kind, endpoint.ask(request, max_tokens));
    if (const auto cached = turn.answer.cached_tokens) turn.recomputed = minus(known, *cached);
    on_turn();
  }
  return played;
}

}  // namespace spillway::agent
