#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/memory/budgets.h"
#include "engine/memory/memory_tier.h"
#include "engine/planning/setup.h"
#include "experts/expert_pool.h"

namespace spillway {

// Divides RAM and VRAM between sequences and the expert caches, and answers "is there room?". A
// thread of its own watches what other programs take, and shrinks an idle engine's caches.
class MemoryManager {
 public:
  using Busy = std::unique_lock<std::recursive_mutex>;

  // Requests that run together.
  struct Load {
    std::vector<size_t> lengths;  // of their sequences
    uint64_t host_bytes = 0;
  };

  // Both must outlive it.
  MemoryManager(const Setup& setup, ExpertPool& experts);

  // While the result lives, the watching thread leaves the caches alone, and the holder calls
  // poll() as often as it can. That is nearly free unless there is a reason to look at the machine.
  Busy mark_busy() const { return Busy(mutex_); }
  void poll();
  // Gives the expert caches what sequences have freed, less what is pooled for the next ones.
  void fit_caches();
  // For an idle engine. The caches also get the pooled memory, and what other programs have freed.
  void rebalance();
  // After the setup's plan has changed for these.
  void apply(const Budgets& budgets);

  MemoryTier& ram() { return tiers_.front(); }
  MemoryTier& fastest() { return tiers_.back(); }
  MemoryUse ram_use() const;
  std::optional<MemoryUse> vram_use() const;

  bool has_room_for(const Load& load) const;
  bool is_over_budget() const;
  // Whether all present state, with `snapshots` more or fewer, takes no more from the experts than
  // that load needs, plus the prefix cache's share.
  bool can_spare(const Load& load, ptrdiff_t snapshots) const;
  // How many more snapshots fit in the memory that the experts have no use for.
  size_t snapshots_at_no_cost() const;
  // Whether another snapshot would leave room for a short sequence.
  bool has_headroom() const;
  // As MemoryTier's, of the fullest tier.
  double occupancy() const;

 private:
  const Footprint& footprint_in(const MemoryTier& tier) const;
  uint64_t bytes_for(const Load& load, const MemoryTier& tier) const;
  void measure_free_memory();
  void watch(const std::stop_token& stop);

  const Setup& setup_;
  mutable std::recursive_mutex mutex_;
  std::deque<MemoryTier> tiers_;  // RAM, then any VRAM
  std::atomic<bool> is_due_ = false;
  std::jthread watcher_;
};

}  // namespace spillway
