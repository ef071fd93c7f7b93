#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "experts/expert_stats.h"
#include "experts/fetch_pipeline.h"
#include "experts/prefetch_tuner.h"
#include "experts/ram_cache.h"

namespace spillway {

// Reads that start before their layer has its routes: of experts that it is known to need, and of
// those that it is predicted to, for as long as prefetching pays.
class Prefetcher {
 public:
  // `vram` may be null. What it holds is not read.
  Prefetcher(const ExpertCatalog& catalog, RamCache& ram, const SlotTable* vram, PrefetchMode mode)
      : catalog_(catalog), ram_(ram), vram_(vram), begun_(catalog.size()), tuner_(mode) {}

  void prefetch(ExpertId expert) { read(expert, Read::Priority::kSoon); }
  // If it seems worth the time, calls `predict` and starts reading those routes' experts.
  void prefetch_predicted(size_t layer, FunctionRef<std::span<Route>()> predict);

  // Once a layer's `requests` have leased what is cached: marks those that were read early, takes
  // back the wrong prefetches, and counts them all. Returns whether it marked any.
  bool settle(std::span<ExpertRequest> requests, ExpertStats& stats);
  // What the layer's misses cost, first in starting their reads and then in waiting for them.
  void observe_start(double seconds);
  void observe_finish(size_t layer, const ExpertStats& cost);

 private:
  // A layer for which prefetching was possible, and the time that its misses have cost so far.
  struct Trial {
    size_t layer;
    bool prefetched;
    double seconds = 0;
  };

  RamCache::Lease read(ExpertId expert, Read::Priority priority);

  const ExpertCatalog& catalog_;
  RamCache& ram_;
  const SlotTable* vram_;
  std::vector<bool> begun_;  // by expert: its read has begun, and its layer is yet to run
  PrefetchTuner tuner_;
  std::optional<Trial> trial_;
  std::vector<ExpertId> prefetched_;  // those that were not cached
};

}  // namespace spillway
