#include "experts/prefetch_tuner.h"

#include <initializer_list>

namespace spillway {
namespace {

// Counted in layers. The periods are primes, so that the trials visit every layer of a model.
constexpr size_t kOpeningLayers = 256;
constexpr size_t kOpeningPeriod = 3;
constexpr size_t kTrialPeriod = 29;
// The CPU also spends time on the reads of wrong prefetches, which is not seen here.
constexpr double kLeastSaving = 0.05;
constexpr double kDecay = 1 - 1.0 / 2048;

}  // namespace

bool PrefetchTuner::should_prefetch() {
  if (mode_ != PrefetchMode::kAuto) return mode_ == PrefetchMode::kOn;
  ++layers_seen_;
  const bool is_trial =
      layers_seen_ % (layers_seen_ < kOpeningLayers ? kOpeningPeriod : kTrialPeriod) == 0;
  return pays() != is_trial;
}

void PrefetchTuner::observe(bool prefetched, double seconds, size_t misses) {
  for (Cost* cost : {&with_, &without_}) {
    cost->seconds *= kDecay;
    cost->misses *= kDecay;
  }
  Cost& cost = prefetched ? with_ : without_;
  cost.seconds += seconds;
  cost.misses += static_cast<double>(misses);
}

bool PrefetchTuner::pays() const {
  return with_.seconds * without_.misses < (1 - kLeastSaving) * without_.seconds * with_.misses;
}

}  // namespace spillway
