#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "device/device.h"
#include "state/state_layout.h"

namespace spillway {

// An allocation that no sequence uses any more.
struct FreedState {
  std::unique_ptr<Buffer> buffer;
  size_t bytes = 0;
  uint64_t cost = 0;  // to the budget
};

// Counts the memory that sequences hold, and finds more for them.
class StateBudget {
 public:
  virtual ~StateBudget() = default;
  // Frees this much elsewhere, or throws OutOfMemory.
  virtual void take(uint64_t bytes) = 0;
  virtual void give_back(uint64_t bytes) = 0;
  // The device had less than it should have had. Returns false if no more can be freed.
  virtual bool free_more() = 0;

  // A budget may keep freed buffers at its own expense, and hand them out in place of new ones.
  virtual void keep(FreedState /*freed*/) {}
  // Null if it has none of this size. The caller still has to take() its cost.
  virtual std::unique_ptr<Buffer> reuse(size_t /*bytes*/) { return nullptr; }
};

// A part of the budget, and the memory that it pays for.
class MemoryReservation {
 public:
  MemoryReservation(StateBudget& budget, uint64_t bytes) : budget_(budget), bytes_(bytes) {
    budget.take(bytes);
  }
  MemoryReservation(const MemoryReservation&) = delete;
  MemoryReservation& operator=(const MemoryReservation&) = delete;
  ~MemoryReservation() { budget_.give_back(bytes_); }

  uint64_t bytes() const { return bytes_; }

  std::unique_ptr<Buffer> buffer;  // unless that is on the heap

 private:
  StateBudget& budget_;
  uint64_t bytes_;
};

// Hands out one device's memory to all sequences, which it must outlive.
class StatePool {
 public:
  using Memory = std::shared_ptr<uint8_t>;

  // Pages are allocated this many at a time, where a device would waste much on each alone.
  static size_t pages_per_block(const StateLayout& layout, size_t allocation_unit);

  StatePool(Device& device, StateLayout layout, StateBudget& budget);

  Device& device() const { return device_; }
  const StateLayout& layout() const { return layout_; }

  // Zeroed, for the device's next operation.
  Memory allocate_recurrent();
  // Holds anything.
  Memory allocate_page();
  // Of all that is handed out and not yet freed.
  uint64_t bytes_in_use() const { return bytes_in_use_; }

 private:
  struct Block {
    Memory memory;
    std::vector<uint8_t*> free_pages;
  };

  Memory allocate(size_t bytes, bool zeroed);
  std::shared_ptr<Block> block_with_room();

  Device& device_;
  StateLayout layout_;
  StateBudget& budget_;
  uint64_t bytes_in_use_ = 0;
  std::vector<std::weak_ptr<Block>> blocks_;  // each lasts as long as any of its pages
};

}  // namespace spillway
