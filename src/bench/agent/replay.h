#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "bench/agent/endpoint.h"
#include "bench/agent/workloads.h"

namespace spillway::agent {

struct PlayedTurn {
  TurnKind kind;
  Answer answer;
  // The tokens that it computed although an earlier request started with them too.
  // Nothing if the server does not report what it had cached.
  std::optional<size_t> recomputed;
};

// Sends the requests one after another. `on_turn` is called after each.
std::vector<PlayedTurn> play(const Endpoint& endpoint, const Workload& workload, size_t max_tokens,
                             FunctionRef<void()> on_turn);

}  // namespace spillway::agent
