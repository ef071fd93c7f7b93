#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/progress.h"
#include "bench/routing_trace.h"
#include "engine/engine.h"
#include "engine/limits.h"

namespace spillway {

struct SpeedTest {
  size_t prompt = 512;                    // 0 leaves prefill out
  size_t generate = 128;                  // 0 leaves decode out
  size_t runs = 3;                        // at least 1
  size_t depth = 0;                       // both start from a synthetic context of this length
  const RoutingTrace* routing = nullptr;  // takes the place of the model's own
};

struct Spread {
  double median = 0;
  double min = 0;
  double max = 0;

  // Nothing for no samples.
  static std::optional<Spread> of(std::vector<double> samples);
};

struct SpeedResult {
  std::optional<Spread> prefill_tps;
  std::optional<Spread> ttft_s;  // from the prompt to its logits, on a loaded model
  std::optional<Spread> decode_tps;
  ExpertStats prefill_experts;  // over all runs
  ExpertStats decode_experts;
  // For the experts that these runs really missed.
  std::optional<Limit> prefill_limit;
  std::optional<Limit> decode_limit;
};

// Feeds fresh random tokens, which have no locality and so are a cache's worst case. Where all the
// experts fit in RAM it lets them load first. `progress` counts tokens.
SpeedResult measure_speed(Engine& engine, const SpeedTest& test, const MachineRates& rates,
                          const Progress& progress);

}  // namespace spillway
