#include "experts/prefetcher.h"

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"

namespace spillway {
namespace {

// Each prefetch evicts an expert, so together they may take only one slot in this many.
constexpr size_t kSlotsPerPrefetch = 24;

}  // namespace

RamCache::Lease Prefetcher::read(ExpertId expert, Read::Priority priority) {
  if (vram_ && vram_->find(expert)) return nullptr;
  if (RamCache::Lease cached = ram_.find(expert)) {
    ram_.hasten(*cached, priority);
    return cached;
  }
  // Like a prompt's, a prefetched expert is the first to leave, until a token uses it.
  const bool is_prefetch = priority == Read::Priority::kSpeculative;
  RamCache::Lease slot = ram_.load(expert, is_prefetch, priority);
  begun_[expert] = slot != nullptr;
  if (slot && is_prefetch) prefetched_.push_back(expert);
  return slot;
}

void Prefetcher::prefetch_predicted(size_t layer, FunctionRef<std::span<Route>()> predict) {
  if (ram_.can_hold_everything()) return;
  Trial& trial = trial_.emplace(Trial{layer, tuner_.should_prefetch()});
  if (!trial.prefetched) return;

  const Stopwatch predicting;
  const std::span<Route> routes = predict();
  std::ranges::sort(routes, std::greater(), &Route::weight);
  std::vector<RamCache::Lease> held;  // so that no prefetch evicts a likelier one
  held.reserve(routes.size());
  const size_t slots = ram_.table().capacity(catalog_.size_class_of(catalog_.id(layer, 0)));
  for (const Route& route : routes) {
    if (prefetched_.size() * kSlotsPerPrefetch > slots) break;
    held.push_back(read(catalog_.id(layer, route.expert), Read::Priority::kSpeculative));
  }
  trial.seconds = predicting.seconds();
}

bool Prefetcher::settle(std::span<ExpertRequest> requests, ExpertStats& stats) {
  bool any = false;
  for (ExpertRequest& request : requests) {
    if (!begun_[request.expert]) continue;
    begun_[request.expert] = false;
    request.was_read = any = true;
  }

  stats.prefetches += prefetched_.size();
  for (const ExpertId expert : prefetched_) {
    if (begun_[expert]) {
      begun_[expert] = false;
      ram_.cancel(expert);
    } else {
      ++stats.prefetch_hits;
    }
  }
  prefetched_.clear();
  return any;
}

void Prefetcher::observe_start(double seconds) {
  if (trial_) trial_->seconds += seconds;
}

void Prefetcher::observe_finish(size_t layer, const ExpertStats& cost) {
  const std::optional<Trial> trial = std::exchange(trial_, {});
  if (!trial || trial->layer != layer) return;
  tuner_.observe(trial->prefetched, trial->seconds + cost.wait_seconds, cost.misses);
}

}  // namespace spillway
