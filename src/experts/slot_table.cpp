#include "experts/slot_table.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace spillway {
namespace {

// So small a part of a cache that it hardly matters which of them leaves first.
size_t shortlist_size(size_t slots) { return 1 + slots / 256; }

}  // namespace

SlotTable::SlotTable(const ExpertCatalog& catalog, const EvictionPolicy& policy,
                     const CacheShape& shape, uint64_t most_bytes)
    : catalog_(catalog), policy_(policy), classes_(shape.classes.size()), slot_of_(catalog.size()) {
  slots_.reserve(catalog.size());  // the classes point into it
  for (uint32_t size_class = 0; size_class < classes_.size(); ++size_class) {
    const size_t count = shape.slots_within(size_class, most_bytes);
    for (uint32_t index = 0; index < count; ++index) {
      slots_.push_back({{}, static_cast<uint32_t>(slots_.size()), size_class, index});
    }
    classes_[size_class].slots = std::span(slots_).last(count);
    classes_[size_class].shortlist.reserve(shortlist_size(count) + 1);
  }
}

void SlotTable::set_capacity(size_t size_class, size_t capacity) {
  Class& size = classes_[size_class];
  require(capacity <= size.slots.size(), "an expert cache grew past its limit");
  size.capacity = capacity;
  for (; size.filled > capacity; --size.filled) {
    Slot& slot = size.slots[size.filled - 1];
    require(slot.leases == 0, "an expert cache shrank while in use");
    if (slot.expert) forget(*slot.expert);
    slot.shortlisted = false;
  }
}

SlotTable::Lease SlotTable::lease(ExpertId expert) {
  return slot_of_[expert] ? lease(*slot_of_[expert]) : nullptr;
}

SlotTable::Lease SlotTable::lease(Slot& slot) {
  ++slot.leases;
  slot.shortlisted = false;
  return {&slot, {this}};
}

void SlotTable::release(Slot& slot) {
  if (--slot.leases > 0) return;
  if (std::exchange(slot.in_ring, false)) --ring_used_;
  // It is now a better victim than any that are not spare.
  if (slot.evict_first) {
    std::erase_if(classes_[slot.size_class].shortlist,
                  [](const Candidate& candidate) { return !candidate.rank.first; });
  }
}

void SlotTable::forget(ExpertId expert) {
  std::exchange(slot_of_[expert], nullptr)->expert.reset();
}

SlotTable::Lease SlotTable::admit(ExpertId expert, bool streaming,
                                  FunctionRef<bool(const Slot&)> busy) {
  require(find(expert) == nullptr, "an expert was admitted twice");
  Class& size = classes_[catalog_.size_class_of(expert)];
  Slot* slot = size.filled < size.capacity ? &size.slots[size.filled++] : choose_victim(size, busy);
  if (slot && !is_spare(*slot) && !may_displace_cached(expert, streaming)) {
    size.shortlist.clear();  // a spare slot may have been busy when it was made
    slot = choose_victim(size, busy);
    if (slot && !is_spare(*slot)) return nullptr;
  }
  if (!slot) return nullptr;
  if (slot->expert) forget(*slot->expert);
  slot->expert = expert;
  slot_of_[expert] = slot;
  slot->evict_first = slot->in_ring = streaming;
  ring_used_ += streaming ? 1 : 0;
  return lease(*slot);
}

void SlotTable::prepare_victims(ExpertId like) {
  if (has_empty_slot(like)) return;
  choose_victim(classes_[catalog_.size_class_of(like)], [](const Slot&) { return false; });
}

bool SlotTable::has_empty_slot(ExpertId like) const {
  const Class& size = classes_[catalog_.size_class_of(like)];
  return size.filled < size.capacity;
}

bool SlotTable::all_leased(ExpertId like, bool streaming) const {
  const Class& size = classes_[catalog_.size_class_of(like)];
  const bool any_will_do = may_displace_cached(like, streaming);
  return std::ranges::none_of(size.slots.first(size.capacity), [&](const Slot& slot) {
    return slot.leases == 0 && (any_will_do || is_spare(slot));
  });
}

// A prompt takes a ring's worth of slots from decode, and one for the expert that it needs first.
// After that it waits for those, however long its own hits and abandoned reads hold them.
bool SlotTable::may_displace_cached(ExpertId expert, bool streaming) const {
  if (!streaming) return true;
  const Class& size = classes_[catalog_.size_class_of(expert)];
  const auto taken = std::ranges::count(size.slots.first(size.filled), true, &Slot::evict_first);
  return std::cmp_less_equal(taken, ring_size(expert));
}

size_t SlotTable::ring_size(ExpertId like) const {
  const size_t two_layers = 2 * catalog_.experts_per_layer();
  return std::min(two_layers, std::max<size_t>(capacity(catalog_.size_class_of(like)) / 4, 8));
}

SlotTable::Slot* SlotTable::choose_victim(Class& size, FunctionRef<bool(const Slot&)> busy) {
  std::vector<Candidate>& shortlist = size.shortlist;
  while (!shortlist.empty() && !shortlist.back().slot->shortlisted) shortlist.pop_back();
  if (shortlist.empty()) make_shortlist(size, busy);
  return shortlist.empty() ? nullptr : shortlist.back().slot;
}

void SlotTable::make_shortlist(Class& size, FunctionRef<bool(const Slot&)> busy) {
  std::vector<Candidate>& shortlist = size.shortlist;
  const size_t wanted = shortlist_size(size.capacity);
  for (Slot& slot : size.slots.first(size.filled)) {
    if (slot.leases > 0) continue;
    const Candidate candidate{rank(slot), &slot};
    const bool full = shortlist.size() == wanted;
    if ((full && candidate.rank <= shortlist.front().rank) || busy(slot)) continue;
    shortlist.insert(std::ranges::lower_bound(shortlist, candidate.rank, {}, &Candidate::rank),
                     candidate);
    if (full) shortlist.erase(shortlist.begin());
  }
  for (const Candidate& candidate : shortlist) candidate.slot->shortlisted = true;
}

std::pair<bool, float> SlotTable::rank(const Slot& slot) const {
  if (!slot.expert) return {true, INFINITY};
  const float wait = policy_.expected_wait(*slot.expert);
  const Slot* elsewhere = faster_ ? faster_->find(*slot.expert) : nullptr;
  // The sooner it is wanted, the longer the faster cache will keep it.
  if (elsewhere && !elsewhere->evict_first) return {true, 1 / wait};
  return {slot.evict_first, wait};
}

}  // namespace spillway
