#include "experts/gpu_routing.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "device/agreement.h"

namespace spillway {

std::unique_ptr<GpuRouting> GpuRouting::make(Accelerator& device, const ExpertCatalog& catalog,
                                             VramCache& cache) {
  if (const auto fault = find_table_disagreement(device)) {
    spdlog::warn("the GPU routes tokens wrongly by itself ({}), so the host will direct each layer",
                 *fault);
    return nullptr;
  }
  auto table =
      device.make_expert_table(catalog.layers(), catalog.experts_per_layer(), catalog.hidden());
  return table ? std::make_unique<GpuRouting>(std::move(table), catalog, cache) : nullptr;
}

GpuRouting::GpuRouting(std::unique_ptr<ExpertTable> table, const ExpertCatalog& catalog,
                       VramCache& cache)
    : table_(std::move(table)),
      catalog_(catalog),
      cache_(cache),
      accepted_(catalog.layers(), true),
      counts_(catalog.layers()),
      listed_(catalog.size()) {
  for (ExpertId expert = 0; expert < catalog.size(); ++expert) {
    if (!ExpertTable::accepts(catalog[expert].gate.format, catalog[expert].up.format)) {
      accepted_[catalog.layer_of(expert)] = false;
    }
  }
  entries_.reserve(catalog.size());
}

// An update costs a launch, so one serves all layers.
void GpuRouting::update(size_t layer) {
  if (!cache_.has_changes(layer)) return;
  entries_.clear();
  cache_.take_changes([&](ExpertId expert, const ExpertWeights* weights) {
    const size_t own_layer = catalog_.layer_of(expert);
    if (!accepted_[own_layer] || (!weights && !listed_[expert])) return;
    counts_[own_layer] -= listed_[expert] ? 1 : 0;
    counts_[own_layer] += weights ? 1 : 0;
    listed_[expert] = weights != nullptr;
    entries_.push_back({expert, weights});
  });
  table_->update(entries_);
}

std::span<Route> GpuRouting::gather_misses(size_t layer, std::span<Route> routes) const {
  const auto misses = [&](const Route& route) {
    return !listed_[catalog_.id(layer, route.expert)];
  };
  return {routes.begin(), std::ranges::partition(routes, misses).begin()};
}

}  // namespace spillway
