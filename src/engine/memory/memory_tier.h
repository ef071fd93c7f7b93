#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "state/state_pool.h"

namespace spillway {

// RAM or VRAM, which three users share. Sequences take what they need of the budget, other
// programs what they like of the machine, and the expert cache has what both leave.
class MemoryTier final : public StateBudget {
 public:
  struct Limits {
    std::string_view flag;  // that sets the budget
    uint64_t budget = 0;    // for sequences and the cache together
    uint64_t reserve = 0;   // of the machine's memory, to be left free
    uint64_t min_cache = 0;
    uint64_t max_cache = 0;
    bool pools_state = false;  // where allocating is slow, and freeing stalls the device
  };

  struct Hooks {
    std::function<uint64_t()> free_bytes;  // on the machine; called from any thread
    std::function<uint64_t()> cache_bytes;
    std::function<void(uint64_t)> resize_cache;
  };

  // The cache is used and resized only under `lock`.
  MemoryTier(const Limits& limits, Hooks hooks, std::recursive_mutex& lock);

  void take(uint64_t bytes) override;
  void give_back(uint64_t bytes) override { state_bytes_ -= bytes; }
  bool free_more() override;
  // Pooled buffers are not counted as state. They are freed before the cache has to shrink.
  void keep(FreedState freed) override;
  std::unique_ptr<Buffer> reuse(size_t bytes) override;
  // Frees the oldest, until they take at most this much.
  void trim_pool(uint64_t bytes);

  uint64_t state_bytes() const { return state_bytes_; }
  uint64_t cache_bytes() const { return hooks_.cache_bytes(); }
  // The most that take() will give out in all.
  uint64_t state_limit() const { return limits_.budget - limits_.min_cache; }
  // The prefix cache's share, beside requests that need `running` bytes.
  uint64_t spare_for_state(uint64_t running = 0) const;
  // What is left with every expert cached.
  uint64_t unused_bytes() const;
  // How much state has of what it may take when throughput is all that counts: 1 is all of it.
  double occupancy() const;
  void set_budget(uint64_t budget);

  // Whether other programs have eaten well into the reserve. From any thread.
  bool under_pressure() const { return hooks_.free_bytes() < limits_.reserve / 2; }
  // Looks at the machine, and shrinks the cache if it must.
  void measure_free_memory();
  // Gives the cache all that it may have.
  void fit_cache();

 private:
  uint64_t cache_room() const;
  void resize_cache();
  void shrink_to_fit();

  Limits limits_;
  Hooks hooks_;
  std::recursive_mutex& lock_;
  std::atomic<uint64_t> state_bytes_ = 0;
  std::deque<FreedState> pool_;
  uint64_t pool_bytes_ = 0;
  uint64_t allowed_;  // the part of the budget that the machine can spare
  uint64_t cache_limit_;
  bool fitted_ = false;
};

}  // namespace spillway
