#pragma once

#include <cstddef>

#include "bench/routing_trace.h"

namespace spillway {

// These fill an empty cache, so their misses are not counted.
inline constexpr size_t kOpeningTokens = 32;

// The share of a trace's uses of experts that miss, under each way of filling a cache.
struct MissRates {
  double engine = 0;
  double lru = 0;
  double by_layer = 0;      // holds the first layers, whatever is used
  double from_opening = 0;  // holds what the opening tokens used most
  double belady = 0;        // knows the future, so no policy misses less

  // The engine's, over the opening of the trace's second half: from an empty cache, and from one
  // that is filled by the first half's usage.
  double cold_start = 0;
  double learned_start = 0;

  double engine_seconds = 0;  // that its choices take for each token
};

// Replays `trace` through one cache of `slots` experts, which all layers share. A layer's experts
// are looked up together, and nothing is read ahead. Throws if the trace ends within its opening.
MissRates replay_misses(const RoutingTrace& trace, size_t slots);

}  // namespace spillway
