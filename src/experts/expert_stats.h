#pragma once

#include <array>
#include <cstdint>

namespace spillway {

// Running totals. An expert counts once per batch, however many tokens chose it.
struct ExpertStats {
  uint64_t hits = 0;  // found in RAM or VRAM
  uint64_t misses = 0;
  uint64_t bytes_read = 0;
  double wait_seconds = 0;     // spent with nothing to compute
  double compute_seconds = 0;  // on the CPU, or in queueing work for a GPU

  // Reads that prefetch began, and those of them that their layer used, which are misses too.
  uint64_t prefetches = 0;
  uint64_t prefetch_hits = 0;

  // What became of those in a GPU's layers.
  uint64_t vram_hits = 0;
  uint64_t copied = 0;
  uint64_t computed_on_cpu = 0;
  uint64_t bytes_copied = 0;  // also for later tokens

  double hit_rate() const {
    return misses == 0 ? 1 : static_cast<double>(hits) / static_cast<double>(hits + misses);
  }
  uint64_t gpu_uses() const { return vram_hits + copied + computed_on_cpu; }
  double vram_hit_rate() const {
    return static_cast<double>(vram_hits) / static_cast<double>(gpu_uses());
  }

  ExpertStats& operator+=(const ExpertStats& more) {
    for (const auto count : kCounts) this->*count += more.*count;
    wait_seconds += more.wait_seconds;
    compute_seconds += more.compute_seconds;
    return *this;
  }
  ExpertStats operator-(const ExpertStats& earlier) const {
    ExpertStats since = *this;
    for (const auto count : kCounts) since.*count -= earlier.*count;
    since.wait_seconds -= earlier.wait_seconds;
    since.compute_seconds -= earlier.compute_seconds;
    return since;
  }

  static constexpr std::array kCounts = {
      &ExpertStats::hits,      &ExpertStats::misses,          &ExpertStats::bytes_read,
      &ExpertStats::copied,    &ExpertStats::computed_on_cpu, &ExpertStats::bytes_copied,
      &ExpertStats::vram_hits, &ExpertStats::prefetches,      &ExpertStats::prefetch_hits};
};

}  // namespace spillway
