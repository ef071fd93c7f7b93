#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "engine/engine.h"
#include "engine/prefix_cache/prefix_cache.h"
#include "engine/scheduling/batch_entry.h"

namespace spillway {

// Gives requests their KV cache and recurrent state, starting from the prefix cache, and adds the
// snapshots that they leave to it. Requests have first claim on memory, then the expert cache, and
// then the prefix cache.
class KvCacheManager {
 public:
  // `folder` may be null. Without `prefix_caching`, only a request's shared_prefix is kept.
  KvCacheManager(Engine& engine, const RequestQueue& running, bool prefix_caching,
                 StateFolder* folder);

  PrefixCache& prefix_cache() { return prefix_cache_; }

  // Whether a waiting request fits beside the running ones.
  bool has_room_for(const ScheduledRequest& request) const;
  // For a running request. These two throw OutOfMemory only when no snapshot is left to evict.
  CacheHit allocate(ScheduledRequest& request);
  void reserve(ScheduledRequest& request, size_t rows);
  // Moves a finished request's sequence to the prefix cache.
  void release(ScheduledRequest& request);

  // Before a batch, and after one that succeeded.
  void plan_snapshots(BatchEntry& entry);
  void keep_snapshots(BatchEntry& entry);

  // How many draft tokens, up to `most`, may follow an answer's last token in one batch.
  size_t room_for_draft(const ScheduledRequest& request, size_t most) const;
  // For a whole batch. With recurrent state, each draft token needs a copy to roll back to.
  size_t affordable_rollbacks() const;
  // Finds the memory to verify up to `count` and to roll them back. Returns for how many it did.
  size_t reserve_draft(BatchEntry& entry, size_t count);
  void roll_back_rejected(BatchEntry& entry);
  void free_rollbacks() { spare_rollbacks_.clear(); }

  // Evicts the snapshots for which there is no memory to spare. The `pending` ones, which a batch
  // is taking, compete with the others only once it has ended.
  void trim(size_t pending);
  // Frees something at once, without waiting for the disk. Returns whether it did.
  bool evict_unsaved();
  // Of the state in use, the bytes that the prefix cache does not hold. Nothing may be running.
  uint64_t count_leaked_bytes();

 private:
  void with_room(FunctionRef<void()> allocation);
  bool evict(double ceiling = std::numeric_limits<double>::infinity());
  std::optional<Sequence> try_new_sequence();
  std::optional<Sequence> new_snapshot(double score);
  bool can_spare(ptrdiff_t snapshots);
  MemoryManager::Load running_load() const;
  void keep(const ScheduledRequest& request, Sequence state, SnapshotReason reason);

  Engine& engine_;
  const RequestQueue& running_;
  bool prefix_caching_;
  PrefixCache prefix_cache_;
  std::vector<Sequence> spare_rollbacks_;  // kept between batches, without pages
};

}  // namespace spillway
