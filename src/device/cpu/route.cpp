#include <algorithm>
#include <cmath>

#include "device/cpu/cpu_device.h"

namespace spillway::cpu {
namespace {

// Fills `best` with the largest logits, in falling order.
void choose(std::span<const float> logits, uint32_t row, std::span<Route> best) {
  for (uint32_t expert = 0; expert < logits.size(); ++expert) {
    const float logit = logits[expert];
    size_t rank = std::min<size_t>(expert, best.size());
    for (; rank > 0 && logit > best[rank - 1].weight; --rank) {
      if (rank < best.size()) best[rank] = best[rank - 1];
    }
    if (rank < best.size()) best[rank] = {expert, row, logit};
  }
}

}  // namespace

void CpuDevice::route(Rows logits, const RouterRule& rule, std::span<Route> routes) {
  for_each_row(logits, [&](size_t row) {
    const std::span<const float> all(logits.row(row), logits.width);
    const std::span<Route> chosen = routes.subspan(row * rule.top_k, rule.top_k);
    choose(all, static_cast<uint32_t>(row), chosen);

    const float top = chosen.front().weight;
    float total = 0;
    if (rule.renormalize) {
      for (const Route& route : chosen) total += std::exp(route.weight - top);
    } else {
      for (const float logit : all) total += std::exp(logit - top);
    }
    for (Route& route : chosen) route.weight = std::exp(route.weight - top) / total;
  });
}

}  // namespace spillway::cpu
