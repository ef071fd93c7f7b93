#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "device/accelerator.h"
#include "experts/pcie_link.h"
#include "experts/ram_cache.h"
#include "experts/slot_table.h"

namespace spillway {

// Experts in a GPU's memory: one cache for all its layers, in slabs that come and go one at a time.
class VramCache {
 public:
  using Slot = SlotTable::Slot;
  using Lease = SlotTable::Lease;

  // For the layers from `first_layer` on.
  static CacheShape shape(const ExpertCatalog& catalog, size_t first_layer, size_t allocation_unit);
  // The RAM that it takes.
  static uint64_t host_bytes(const ExpertCatalog& catalog);

  // It starts as small as it can be.
  VramCache(Accelerator& device, const ExpertCatalog& catalog, const EvictionPolicy& policy,
            size_t first_layer);

  // It grows only as far as the device has room. No slot may be leased.
  void resize(uint64_t bytes);
  uint64_t bytes() const;
  const SlotTable& table() const { return table_; }
  PcieLink& link() { return link_; }
  const PcieLink& link() const { return link_; }

  Lease find(ExpertId expert) { return table_.lease(expert); }
  // Starts copying an expert that find() does not know and whose read is done. Null if every slot
  // is leased.
  Lease load(ExpertId expert, bool streaming, RamCache& from);
  void prepare_victims(ExpertId like) { table_.prepare_victims(like); }
  bool has_arrived(const Slot& slot) const { return link_.has_ended(contents_[slot.id].filled); }
  const ExpertWeights& weights(const Slot& slot) const { return contents_[slot.id].weights; }

  // Queues the experts in `slots` behind their copies. The slots can be released at once: whatever
  // is copied into them next will wait.
  void run(Rows x, std::span<const ExpertJob> jobs, std::span<const Slot* const> slots);

  // For an expert that the GPU runs by itself. No copy overwrites it before the event.
  void protect(const Slot& slot, Accelerator::Event used) { contents_[slot.id].used = used; }
  // Of the experts that have come or gone since the last take_changes(). That gives the weights of
  // each that has arrived, and null for the others. Those on their way stay among the changes.
  bool has_changes(size_t layer) const;
  void take_changes(FunctionRef<void(ExpertId, const ExpertWeights*)> visit);

 private:
  struct Content {
    std::optional<ExpertId> expert;
    ExpertWeights weights;
    Accelerator::Event filled;
    Accelerator::Event used;
  };

  // Throws OutOfMemory with the cache as large as it could be made.
  void set_size(uint64_t bytes);
  uint8_t* memory_of(const Slot& slot) const;
  void note_change(ExpertId expert);

  Accelerator& device_;
  const ExpertCatalog& catalog_;
  CacheShape shape_;
  SlotTable table_;
  std::vector<std::vector<std::unique_ptr<Buffer>>> slabs_;  // of each size class
  std::vector<Content> contents_;
  std::vector<ExpertId> changes_;
  std::vector<bool> has_changed_;  // by expert
  PcieLink link_;
};

}  // namespace spillway
