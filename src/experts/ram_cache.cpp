#include "experts/ram_cache.h"

#include <algorithm>
#include <span>

namespace spillway {
namespace {

// Pinning takes a few milliseconds for 64 MiB, and a token may have to wait for one piece.
constexpr size_t kPinBytes = 8 * kMiB;
constexpr uint64_t kPinHeadroom = 32 * kMiB;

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

uint64_t RamCache::pinning_bytes(const ExpertCatalog& catalog) {
  return std::min(kPinHeadroom, round_up(shape(catalog).max_bytes() / 16, Mapping::kPage));
}

RamCache::Arena::Arena(size_t bytes_per_slot, size_t slots)
    : slot_bytes(bytes_per_slot),
      slots_per_pin(std::max<size_t>(std::min(kPinBytes / slot_bytes, slots / 16), 1)),
      memory(slot_bytes * slots) {}

Pinner::Piece RamCache::Arena::slots(size_t first, size_t end) const {
  return std::as_writable_bytes(
      std::span(memory.data() + first * slot_bytes, (end - first) * slot_bytes));
}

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
    for (const Slot& slot : lost) finish_off(slot);
    if (arena.slots_to_pin > capacity) {
      arena.slots_to_pin = round_down(capacity, arena.slots_per_pin);
      pinner_->remove(arena.slots(arena.slots_to_pin, filled));
    }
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
  pin_filled(lease->size_class);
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

void RamCache::pin_for(Accelerator& device, size_t first_layer) {
  pinner_ = std::make_unique<Pinner>(device, pinning_bytes(catalog_));
  for (size_t i = 0; i < arenas_.size(); ++i) {
    arenas_[i].wants_pins = catalog_.count_in_class(i, first_layer) > 0;
  }
}

void RamCache::finish_pinning() {
  if (pinner_) pinner_->finish();
}

void RamCache::pin_filled(size_t size_class) {
  Arena& arena = arenas_[size_class];
  const size_t slots = table_.slots(size_class).size();
  while (arena.wants_pins && arena.slots_to_pin < slots) {
    const size_t end = std::min(arena.slots_to_pin + arena.slots_per_pin, slots);
    // Pinning makes memory resident, so it waits until the budget has paid for all of a piece.
    if (end > table_.filled(size_class)) return;
    pinner_->add(arena.slots(arena.slots_to_pin, end));
    arena.slots_to_pin = end;
  }
}

}  // namespace spillway
