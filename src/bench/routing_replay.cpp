#include "bench/routing_replay.h"

#include "base/error.h"

namespace spillway {

RoutingReplay::RoutingReplay(const RoutingTrace& trace, size_t experts, size_t top_k)
    : trace_(trace) {
  if (experts == 0) {
    throw Error("{}: the model has no experts to route; use a Mixture-of-Experts model",
                trace.path().string());
  }
  if (trace.experts() != experts || trace.top_k() != top_k) {
    throw Error("{}: it chooses {} of {} experts, and the model {} of {}; use a trace that matches",
                trace.path().string(), trace.top_k(), trace.experts(), top_k, experts);
  }
}

void RoutingReplay::rewrite(size_t first_token, size_t layer, std::span<Route> routes) const {
  const size_t top_k = trace_.top_k();
  require(routes.size() % top_k == 0, "each token has top_k routes");
  for (size_t row = 0; row < routes.size() / top_k; ++row) {
    const std::span<const uint16_t> chosen =
        trace_.chosen((first_token + row) % trace_.tokens(), layer % trace_.layers());
    for (size_t k = 0; k < top_k; ++k) routes[row * top_k + k].expert = chosen[k];
  }
}

}  // namespace spillway
