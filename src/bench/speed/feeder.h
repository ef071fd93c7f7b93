#pragma once

#include <cstddef>
#include <optional>
#include <random>

#include "base/progress.h"
#include "bench/routing_replay.h"
#include "chat/sampler.h"
#include "device/accelerator.h"
#include "engine/engine.h"

namespace spillway {

// Seconds, by the part of a batch.
struct PartTimes {
  double mixers = 0;
  double feed_forwards = 0;
  double head = 0;
};

struct Timing {
  double seconds = 0;
  PartTimes parts;
  ExpertStats experts;
  Accelerator::Activity gpu;
};

// Times an engine on fresh random tokens, which have no locality and so are a cache's worst case.
// It samples a token after each step, as a server would, but does not feed that one: a model with
// random weights could repeat itself.
class Feeder {
 public:
  // Each timing starts from a synthetic context of `depth` tokens. `routing` may be null, or takes
  // the place of the model's own. `progress` is told the tokens of the present timing.
  Feeder(Engine& engine, const SamplingOptions& sampling, size_t depth, const RoutingTrace* routing,
         Progress progress);

  // A GPU's parts are true only if it `waits_for_gpu` after each, which is a little slower.
  Timing time(size_t steps, size_t tokens, bool waits_for_gpu);

 private:
  Engine& engine_;
  SamplingOptions sampling_;
  size_t depth_;
  Progress progress_;
  size_t fed_ = 0;
  std::optional<RoutingReplay> replay_;
  std::mt19937 random_{std::random_device()()};
};

}  // namespace spillway
