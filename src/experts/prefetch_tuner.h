#pragma once

#include <cstddef>

#include "experts/modes.h"

namespace spillway {

// Decides whether to prefetch a layer's experts. Predicting takes time, and a wrong prefetch holds
// up the disk, so some layers always go the other way, and the two ways' times per miss are
// compared.
class PrefetchTuner {
 public:
  explicit PrefetchTuner(PrefetchMode mode) : mode_(mode) {}

  bool should_prefetch();
  // `seconds` went on prefetching, on starting reads and on waiting for them. A right prefetch is
  // still one of the `misses`.
  void observe(bool prefetched, double seconds, size_t misses);

 private:
  struct Cost {
    double seconds = 0;
    double misses = 0;
  };

  bool pays() const;

  PrefetchMode mode_;
  size_t layers_seen_ = 0;
  Cost with_;
  Cost without_;
};

}  // namespace spillway
