#pragma once

#include <cstddef>
#include <optional>

#include "bench/routing_trace.h"

namespace spillway {

struct SpeedTest {
  size_t prompt = 512;                    // 0 leaves prefill out
  size_t generate = 128;                  // 0 leaves decode out
  size_t runs = 3;                        // at least 1
  size_t depth = 0;                       // both start from a context of this length
  bool cold = false;                      // each run starts with nothing cached, in any program
  const RoutingTrace* routing = nullptr;  // takes the place of the model's own
  std::optional<double> acceptance;       // to which the engine's draft tokens are forced
};

}  // namespace spillway
