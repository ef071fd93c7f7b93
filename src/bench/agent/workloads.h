#pragma once

#include <cstdint>
#include <vector>

#include "bench/agent/messages.h"

// Requests that are fixed in advance. Their histories hold scripted replies and not the server's,
// so every server and every model gets the same ones.
namespace spillway::agent {

enum class TurnKind : uint8_t { kOpening, kLater, kSide };

struct Turn {
  TurnKind kind;
  Request request;
};

using Workload = std::vector<Turn>;

// Unrelated word problems.
Workload maths_workload(uint32_t seed);
// A long system prompt, and a history that only grows. `scale` multiplies the sizes of the texts.
Workload coding_workload(uint32_t seed, double scale);
// Like that, but it blanks old results, moves a reminder, redoes a turn, and asks aside for titles.
Workload editing_workload(uint32_t seed, double scale);

}  // namespace spillway::agent
