#include "experts/ram_cache.h"

#include <algorithm>
#include <span>

namespace spillway {
namespace {

// Locking this much takes a few milliseconds.
constexpr size_t kPinBytes = 64 * kMiB;

}  // namespace

CacheShape RamCache::shape(const ExpertCatalog& catalog) {
  CacheShape shape;
  for (const ExpertCatalog::SizeClass& size : catalog.size_classes()) {
    const size_t experts = catalog.count_in_class(shape.classes.size(), 0);
    shape.classes.push_back({experts, size.slot_bytes, 1, size.slot_bytes});
  }
  return shape;
}

uint64_t RamCache::overhead_bytes(const ExpertCatalog& catalog) {
  // The last slot in use makes the whole of its huge page resident.
  return catalog.size_classes().size() * Mapping::kHugePage +
         catalog.size() * (SlotTable::kBytesPerExpert + sizeof(Read));
}

RamCache::Arena::Arena(size_t bytes_per_slot, size_t slots)
    : slot_bytes(bytes_per_slot),
      slots_per_pin(std::max<size_t>(std::min(kPinBytes / slot_bytes, slots / 16), 1)),
      memory(slot_bytes * slots),
      pins(ceil_div(slots, slots_per_pin)) {}

RamCache::RamCache(const ExpertCatalog& catalog, const EvictionPolicy& policy, ReadMethod method,
                   uint64_t bytes)
    : catalog_(catalog),
      shape_(shape(catalog)),
      table_(catalog, policy, shape_, bytes),
      reads_(table_.slots().size()),
      reader_(method) {
  for (size_t i = 0; i < shape_.classes.size(); ++i) {
    const Arena& arena = arenas_.emplace_back(shape_.classes[i].slot_bytes, table_.slots(i).size());
    for (const Slot& slot : table_.slots(i)) {
      read_of(slot).destination = arena.memory.data() + slot.index * arena.slot_bytes;
    }
  }
  resize(bytes);
}

void RamCache::resize(uint64_t bytes) {
  for (size_t i = 0; i < arenas_.size(); ++i) {
    Arena& arena = arenas_[i];
    const size_t capacity = std::min(table_.slots(i).size(), shape_.slots_within(i, bytes));
    const size_t filled = table_.filled(i);
    table_.set_capacity(i, capacity);
    if (filled <= capacity) continue;
    const auto lost = table_.slots(i).subspan(capacity, filled - capacity);
    for (const Slot& slot : lost) reads().cancel(read_of(slot));
    for (const Slot& slot : lost) {
      finish_off(slot);
      arena.pins[slot.index / arena.slots_per_pin].reset();
    }
    pinning_refused_ = false;
    arena.memory.release_from(capacity * arena.slot_bytes);
  }
}

uint64_t RamCache::bytes() const {
  uint64_t bytes = 0;
  for (size_t i = 0; i < arenas_.size(); ++i) bytes += table_.filled(i) * arenas_[i].slot_bytes;
  return bytes;
}

bool RamCache::can_hold_everything() const {
  size_t slots = 0;
  for (size_t i = 0; i < arenas_.size(); ++i) slots += table_.capacity(i);
  return slots == catalog_.size();
}

RamCache::Lease RamCache::find(ExpertId expert) {
  if (const Slot* slot = table_.find(expert)) {
    // Its read may have failed, or been cancelled.
    const Read::Status status = read_of(*slot).status();
    if (status != Read::Status::kPending && status != Read::Status::kDone) table_.forget(expert);
  }
  return table_.lease(expert);
}

RamCache::Lease RamCache::load(ExpertId expert, bool streaming, ReadQueue::Priority priority) {
  Lease lease = table_.admit(expert, streaming, [this](const Slot& slot) {
    const Read& read = read_of(slot);
    return read.status() == Read::Status::kPending &&
           read.priority() != Read::Priority::kBackground;
  });
  if (!lease) return nullptr;
  Read& read = read_of(*lease);
  finish_off(*lease);
  read.layout = catalog_[expert].layout();
  reads().submit(read, priority);
  return lease;
}

bool RamCache::hasten(const Slot& slot, Read::Priority priority) {
  if (read_of(slot).status() != Read::Status::kPending) return false;
  reads().promote(read_of(slot), priority);
  return true;
}

// A read that has begun cannot be taken back, and must not wait behind others either.
void RamCache::finish_off(const Slot& slot) {
  if (reads().cancel(read_of(slot))) return;
  hasten(slot, Read::Priority::kNeeded);
  reads().wait(read_of(slot));
}

void RamCache::cancel(ExpertId expert) {
  const Slot* slot = table_.find(expert);
  if (slot && slot->leases == 0) reads().cancel(read_of(*slot));
}

ExpertWeights RamCache::weights(const Slot& slot) {
  const Read& read = read_of(slot);
  return catalog_[slot.expert.value_or(0)].in(read.layout, read.destination);
}

void RamCache::pin(const Slot& slot, Accelerator& device) {
  Arena& arena = arenas_[slot.size_class];
  std::unique_ptr<Pin>& pin = arena.pins[slot.index / arena.slots_per_pin];
  const size_t first = round_down(slot.index, arena.slots_per_pin);
  const size_t end = std::min(first + arena.slots_per_pin, table_.slots(slot.size_class).size());
  // Locking makes memory resident, so it waits until the budget has paid for all of it.
  if (pin || pinning_refused_ || end > table_.filled(slot.size_class)) return;
  const std::span memory(arena.memory.data() + first * arena.slot_bytes,
                         (end - first) * arena.slot_bytes);
  pin = device.pin(std::as_writable_bytes(memory));
  pinning_refused_ = !pin;
}

}  // namespace spillway
