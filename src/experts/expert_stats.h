#pragma once

#include <cstdint>

namespace spillway {

// Running totals. An expert counts once per step, however many tokens chose it.
struct ExpertStats {
  uint64_t hits = 0;  // found in RAM
  uint64_t misses = 0;
  uint64_t bytes_read = 0;
  double wait_seconds = 0;  // spent with nothing to compute

  double hit_rate() const {
    return misses == 0 ? 1 : static_cast<double>(hits) / static_cast<double>(hits + misses);
  }
  ExpertStats& operator+=(const ExpertStats& more) {
    hits += more.hits;
    misses += more.misses;
    bytes_read += more.bytes_read;
    wait_seconds += more.wait_seconds;
    return *this;
  }
  ExpertStats operator-(const ExpertStats& earlier) const {
    return {hits - earlier.hits, misses - earlier.misses, bytes_read - earlier.bytes_read,
            wait_seconds - earlier.wait_seconds};
  }
};

}  // namespace spillway
