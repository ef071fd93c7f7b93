#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/mapping.h"
#include "experts/catalog.h"
#include "experts/eviction.h"
#include "experts/io/reader.h"

namespace spillway {

// Experts in RAM, each in a slot into which it is read straight from disk. All layers of one size
// class share its slots, and each class gets the same share of its experts.
class RamCache {
 public:
  struct Slot {
    std::optional<ExpertId> expert;
    bool pinned = false;    // in use: it cannot be evicted
    bool streamed = false;  // only a prompt has used it: it is evicted before any other
    Read read;
  };

  // The least that runs, the most that helps, and what the cache takes besides.
  static uint64_t min_bytes(const ExpertCatalog& catalog);
  static uint64_t max_bytes(const ExpertCatalog& catalog);
  static uint64_t overhead_bytes(const ExpertCatalog& catalog);

  // It can shrink later, and grow back to `bytes`.
  RamCache(const ExpertCatalog& catalog, const EvictionPolicy& policy, ReadMethod method,
           uint64_t bytes);

  // Evicts what no longer fits and gives its memory back. No slot may be pinned.
  void resize(uint64_t bytes);
  // The slots of an expert's size class.
  size_t slots_for(ExpertId expert) const { return arena_of(expert).capacity; }
  bool holds_everything() const;

  // The slot that holds the expert or is being filled with it, or null.
  Slot* find(ExpertId expert);
  // Starts reading an expert that find() does not know. Null if every slot is pinned or pending.
  Slot* load(ExpertId expert, ReadQueue::Priority priority);
  // Whether a slot that load() passed over will be free for the expert once its read ends.
  bool has_pending_victim(ExpertId expert) const;

  ReadQueue& reads() { return reader_.queue(); }
  const ReadQueue& reads() const { return reader_.queue(); }

 private:
  struct Arena {
    Arena(size_t bytes_per_slot, size_t count);

    size_t slot_bytes;
    Mapping memory;
    std::vector<Slot> slots;
    size_t capacity;    // the slots that the budget allows now
    size_t filled = 0;  // those of them that have ever been used
  };

  const Arena& arena_of(ExpertId expert) const { return arenas_[catalog_.size_class_of(expert)]; }
  Slot* choose_victim(Arena& arena) const;
  void evict(Slot& slot);

  const ExpertCatalog& catalog_;
  const EvictionPolicy& policy_;
  std::deque<Arena> arenas_;
  std::vector<Slot*> slot_of_;
  Reader reader_;  // last, so that it stops before the slots go
};

}  // namespace spillway
