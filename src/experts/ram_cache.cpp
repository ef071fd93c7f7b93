#include "experts/ram_cache.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"

namespace spillway {
namespace {

using SizeClass = ExpertCatalog::SizeClass;

// One expert is computed while the next is read.
size_t min_slots(const SizeClass& size) { return std::min<size_t>(size.experts, 2); }

size_t slots_within(const ExpertCatalog& catalog, const SizeClass& size, uint64_t bytes) {
  const uint64_t least = RamCache::min_bytes(catalog);
  const uint64_t most = RamCache::max_bytes(catalog);
  require(bytes >= least, "the expert cache is too small");
  if (bytes >= most) return size.experts;
  return min_slots(size) + (size.experts - min_slots(size)) * (bytes - least) / (most - least);
}

bool is_usable(const RamCache::Slot& slot) {
  const Read::Status status = slot.read.status();
  return slot.expert && (status == Read::Status::kPending || status == Read::Status::kDone);
}

}  // namespace

uint64_t RamCache::min_bytes(const ExpertCatalog& catalog) {
  uint64_t bytes = 0;
  for (const SizeClass& size : catalog.size_classes()) bytes += min_slots(size) * size.slot_bytes;
  return bytes;
}

uint64_t RamCache::max_bytes(const ExpertCatalog& catalog) {
  uint64_t bytes = 0;
  for (const SizeClass& size : catalog.size_classes()) bytes += size.experts * size.slot_bytes;
  return bytes;
}

uint64_t RamCache::overhead_bytes(const ExpertCatalog& catalog) {
  // The last slot in use makes the whole of its huge page resident.
  return catalog.size_classes().size() * Mapping::kHugePage +
         catalog.size() * (sizeof(Slot) + sizeof(void*));
}

RamCache::Arena::Arena(size_t bytes_per_slot, size_t count)
    : slot_bytes(bytes_per_slot), memory(slot_bytes * count), slots(count), capacity(count) {
  for (size_t i = 0; i < count; ++i) slots[i].read.destination = memory.data() + i * slot_bytes;
}

RamCache::RamCache(const ExpertCatalog& catalog, const EvictionPolicy& policy, ReadMethod method,
                   uint64_t bytes)
    : catalog_(catalog), policy_(policy), slot_of_(catalog.size()), reader_(method) {
  for (const SizeClass& size : catalog.size_classes()) {
    arenas_.emplace_back(size.slot_bytes, slots_within(catalog, size, bytes));
  }
}

void RamCache::resize(uint64_t bytes) {
  for (size_t i = 0; i < arenas_.size(); ++i) {
    Arena& arena = arenas_[i];
    arena.capacity =
        std::min(arena.slots.size(), slots_within(catalog_, catalog_.size_classes()[i], bytes));
    if (arena.filled <= arena.capacity) continue;
    while (arena.filled > arena.capacity) {
      Slot& slot = arena.slots[--arena.filled];
      require(!slot.pinned, "the expert cache shrank while in use");
      if (!reads().cancel(slot.read)) reads().wait(slot.read);
      evict(slot);
    }
    arena.memory.release_from(arena.capacity * arena.slot_bytes);
  }
}

bool RamCache::holds_everything() const {
  size_t slots = 0;
  for (const Arena& arena : arenas_) slots += arena.capacity;
  return slots == catalog_.size();
}

RamCache::Slot* RamCache::find(ExpertId expert) {
  Slot* slot = slot_of_[expert];
  if (slot && !is_usable(*slot)) evict(*slot);
  return slot_of_[expert];
}

RamCache::Slot* RamCache::load(ExpertId expert, ReadQueue::Priority priority) {
  Arena& arena = arenas_[catalog_.size_class_of(expert)];
  Slot* slot = arena.filled < arena.capacity ? &arena.slots[arena.filled++] : choose_victim(arena);
  if (!slot) return nullptr;
  evict(*slot);
  slot->expert = expert;
  slot_of_[expert] = slot;
  slot->read.layout = catalog_[expert].layout();
  reads().submit(slot->read, priority);
  return slot;
}

bool RamCache::has_pending_victim(ExpertId expert) const {
  const Arena& arena = arena_of(expert);
  return !std::ranges::all_of(std::span(arena.slots).first(arena.filled), &Slot::pinned);
}

RamCache::Slot* RamCache::choose_victim(Arena& arena) const {
  Slot* victim = nullptr;
  std::pair<bool, float> worst;
  for (Slot& slot : std::span(arena.slots).first(arena.filled)) {
    if (slot.pinned || slot.read.status() == Read::Status::kPending) continue;
    if (!slot.expert || !is_usable(slot)) return &slot;
    const std::pair rank(slot.streamed, policy_.expected_wait(*slot.expert));
    if (!victim || rank > worst) {
      victim = &slot;
      worst = rank;
    }
  }
  return victim;
}

void RamCache::evict(Slot& slot) {
  if (slot.expert) slot_of_[*slot.expert] = nullptr;
  slot.expert.reset();
  slot.streamed = false;
}

}  // namespace spillway
