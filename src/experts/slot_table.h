#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "experts/cache_shape.h"
#include "experts/catalog.h"
#include "experts/eviction.h"

namespace spillway {

// Which expert is in which slot of one cache, and which leaves next. It moves no bytes.
class SlotTable {
 public:
  struct Slot {
    std::optional<ExpertId> expert;
    uint32_t id = 0;  // among all the table's slots
    uint32_t size_class = 0;
    uint32_t index = 0;  // within its class
    uint32_t leases = 0;
    bool evict_first = false;  // a prefill or a prefetch brought it in, and no decode has used it
    bool in_ring = false;      // leased ever since a prompt brought it in
    bool shortlisted = false;
  };

  struct Release {
    SlotTable* table;
    void operator()(Slot* slot) const { table->release(*slot); }
  };
  // Keeps an expert in its slot.
  using Lease = std::unique_ptr<Slot, Release>;

  static constexpr size_t kBytesPerExpert = sizeof(Slot) + sizeof(void*);

  // It has no capacity yet, and can have up to `most_bytes`.
  SlotTable(const ExpertCatalog& catalog, const EvictionPolicy& policy, const CacheShape& shape,
            uint64_t most_bytes);
  SlotTable(const SlotTable&) = delete;
  SlotTable& operator=(const SlotTable&) = delete;
  ~SlotTable() = default;

  std::span<const Slot> slots() const { return slots_; }
  std::span<const Slot> slots(size_t size_class) const { return classes_[size_class].slots; }
  size_t capacity(size_t size_class) const { return classes_[size_class].capacity; }
  // Slots are taken in order. This many have been.
  size_t filled(size_t size_class) const { return classes_[size_class].filled; }
  // Forgets the experts past it, none of which may be leased.
  void set_capacity(size_t size_class, size_t capacity);

  // From now on, what a faster cache keeps is among the first to leave this one.
  void yield_to(const SlotTable& faster) { faster_ = &faster; }

  const Slot* find(ExpertId expert) const { return slot_of_[expert]; }
  // Null if the expert has no slot.
  Lease lease(ExpertId expert);
  void forget(ExpertId expert);
  // Finds a slot for an expert that has none. Null if all that it may take are leased or `busy`.
  Lease admit(ExpertId expert, bool streaming, FunctionRef<bool(const Slot&)> busy);
  // Searches for the next victims now, if admit() would have to. It is for a cache with no busy
  // slots.
  void prepare_victims(ExpertId like);
  bool has_empty_slot(ExpertId like) const;
  // Whether admit() must wait for a lease to end.
  bool all_leased(ExpertId like, bool streaming) const;

  // A prompt's experts pass through a ring of slots, so that they do not flush the cache.
  size_t ring_size(ExpertId like) const;
  bool ring_is_full(ExpertId like) const { return ring_used_ >= ring_size(like); }

 private:
  struct Candidate {
    std::pair<bool, float> rank;  // whether it is spare, and the wait for its next use
    Slot* slot;
  };

  struct Class {
    std::span<Slot> slots;
    size_t capacity = 0;
    size_t filled = 0;
    // The next few victims, the first at the back, so that one search serves several misses.
    std::vector<Candidate> shortlist;
  };

  bool may_displace_cached(ExpertId expert, bool streaming) const;
  bool is_spare(const Slot& slot) const { return rank(slot).first; }
  void release(Slot& slot);
  Lease lease(Slot& slot);
  Slot* choose_victim(Class& size, FunctionRef<bool(const Slot&)> busy);
  void make_shortlist(Class& size, FunctionRef<bool(const Slot&)> busy);
  std::pair<bool, float> rank(const Slot& slot) const;

  const ExpertCatalog& catalog_;
  const EvictionPolicy& policy_;
  const SlotTable* faster_ = nullptr;
  std::vector<Slot> slots_;
  std::vector<Class> classes_;
  std::vector<Slot*> slot_of_;
  size_t ring_used_ = 0;
};

}  // namespace spillway
