#pragma once

#include <cstddef>
#include <span>

#include "bench/routing_trace.h"
#include "device/operands.h"

namespace spillway {

// Gives a model a trace's routing in place of its own, so that random weights use the expert cache
// as real ones do. The trace repeats over the model's layers and over time.
class RoutingReplay {
 public:
  // `experts` and `top_k` are the model's, and must be the trace's. The trace must outlive this.
  RoutingReplay(const RoutingTrace& trace, size_t experts, size_t top_k);

  // Replaces the expert of each route. They come top_k to a token, from `first_token` on.
  void rewrite(size_t first_token, size_t layer, std::span<Route> routes) const;

 private:
  const RoutingTrace& trace_;
};

}  // namespace spillway
