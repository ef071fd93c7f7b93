#pragma once

#include <span>
#include <string>

#include "bench/agent/replay.h"

namespace spillway::agent {

// One workload's figures, with null for what the server did not report. `single_turn` is the
// workload to compare decode with, and may be empty.
Json summarize(std::span<const PlayedTurn> turns, std::span<const PlayedTurn> single_turn);

// `workloads` has such a summary under each name.
std::string tabulate(const Json& workloads);

}  // namespace spillway::agent
