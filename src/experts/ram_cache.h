#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "base/mapping.h"
#include "device/accelerator.h"
#include "experts/io/reader.h"
#include "experts/pinner.h"
#include "experts/slot_table.h"

namespace spillway {

// Experts in RAM, each in a slot into which it is read straight from disk.
class RamCache {
 public:
  using Slot = SlotTable::Slot;
  using Lease = SlotTable::Lease;

  static CacheShape shape(const ExpertCatalog& catalog);
  // What it takes besides its slots.
  static uint64_t overhead_bytes(const ExpertCatalog& catalog);
  // What pin_for() takes besides.
  static uint64_t pinning_bytes(const ExpertCatalog& catalog);

  // It can shrink later, and grow back to `bytes`.
  RamCache(const ExpertCatalog& catalog, const EvictionPolicy& policy, ReadMethod method,
           uint64_t bytes);

  // Evicts what no longer fits and gives its memory back. No slot may be leased.
  void resize(uint64_t bytes);
  // Of the slots that have been used.
  uint64_t bytes() const;
  bool can_hold_everything() const;
  const SlotTable& table() const { return table_; }
  void yield_to(const SlotTable& faster) { table_.yield_to(faster); }

  bool has_read(ExpertId expert) const {
    const Slot* slot = table_.find(expert);
    return slot != nullptr && reads_[slot->id].status() == Read::Status::kDone;
  }
  // The slot that holds the expert or is being filled with it, or null.
  Lease find(ExpertId expert);
  // Starts reading an expert that find() does not know. Null if every slot is leased, or
  // awaits a read that is not a background one.
  Lease load(ExpertId expert, bool streaming, ReadQueue::Priority priority);
  // Gives the slot's read at least this priority. Returns false if it has ended.
  bool hasten(const Slot& slot, Read::Priority priority);
  // Takes back a read that nothing holds, unless it has begun.
  void cancel(ExpertId expert);
  Read& read_of(const Slot& slot) { return reads_[slot.id]; }
  // Once its read is done.
  ExpertWeights weights(const Slot& slot);

  // From now on, slots that can hold experts of the layers from `first_layer` on are pinned in the
  // background as they come into use, as far as the system allows. `device` must outlive the cache.
  void pin_for(Accelerator& device, size_t first_layer);
  // Waits for that.
  void finish_pinning();

  ReadQueue& reads() { return reader_.queue(); }
  const ReadQueue& reads() const { return reader_.queue(); }

 private:
  struct Arena {
    Arena(size_t bytes_per_slot, size_t slots);

    Pinner::Piece slots(size_t first, size_t end) const;

    size_t slot_bytes;
    size_t slots_per_pin;
    Mapping memory;
    bool wants_pins = false;
    size_t slots_to_pin = 0;  // the first so many are with the pinner
  };

  void finish_off(const Slot& slot);
  void pin_filled(size_t size_class);

  const ExpertCatalog& catalog_;
  CacheShape shape_;
  SlotTable table_;
  std::deque<Arena> arenas_;
  std::vector<Read> reads_;
  std::unique_ptr<Pinner> pinner_;
  Reader reader_;  // last, so that it stops before the slots go
};

}  // namespace spillway
