#include "experts/vram_cache.h"

#include <algorithm>
#include <utility>

namespace spillway {
namespace {

using StreamId = Accelerator::StreamId;

constexpr size_t kSlabBytes = 32 * kMiB;
// Kernels are fastest on codes that start at a multiple of this.
constexpr size_t kCodeAlignment = 16;
constexpr size_t kSlotPadding = 256;

}  // namespace

CacheShape VramCache::shape(const ExpertCatalog& catalog, size_t first_layer,
                            size_t allocation_unit) {
  CacheShape shape;
  for (const ExpertCatalog::SizeClass& size : catalog.size_classes()) {
    const size_t experts = catalog.count_in_class(shape.classes.size(), first_layer);
    const size_t slot_bytes = size.slot_bytes + kSlotPadding;
    const size_t least = std::max<size_t>(std::min(kSlabBytes / slot_bytes, experts / 32), 2);
    const size_t slots = pieces_to_fill(slot_bytes, allocation_unit, least, 2 * least);
    shape.classes.push_back(
        {experts, slot_bytes, slots, round_up(slots * slot_bytes, allocation_unit)});
  }
  return shape;
}

uint64_t VramCache::host_bytes(const ExpertCatalog& catalog) {
  return catalog.size() * (SlotTable::kBytesPerExpert + sizeof(Content) + sizeof(ExpertId) + 1) +
         sizeof(VramCache) + RamCache::pinning_bytes(catalog);
}

VramCache::VramCache(Accelerator& device, const ExpertCatalog& catalog,
                     const EvictionPolicy& policy, size_t first_layer)
    : device_(device),
      catalog_(catalog),
      shape_(shape(catalog, first_layer, device.allocation_unit())),
      table_(catalog, policy, shape_, shape_.max_bytes()),
      slabs_(shape_.classes.size()),
      contents_(table_.slots().size()),
      has_changed_(catalog.size()),
      link_(device) {
  changes_.reserve(catalog.size());
  set_size(shape_.min_bytes());
}

void VramCache::resize(uint64_t bytes) {
  try {
    set_size(bytes);
  } catch (const OutOfMemory&) {  // NOLINT(bugprone-empty-catch): a smaller cache is only slower.
  }
}

void VramCache::set_size(uint64_t bytes) {
  for (size_t i = 0; i < slabs_.size(); ++i) {
    const CacheShape::Class& size = shape_.classes[i];
    const size_t slots = shape_.slots_within(i, bytes);
    while (slabs_[i].size() * size.slab_slots < slots) {
      slabs_[i].push_back(device_.allocate(size.slab_slots * size.slot_bytes));
      table_.set_capacity(i, std::min(slots, slabs_[i].size() * size.slab_slots));
    }
    for (const Slot& slot : table_.slots(i).subspan(slots)) {
      if (slot.expert) note_change(*slot.expert);
    }
    table_.set_capacity(i, slots);
    slabs_[i].resize(ceil_div(slots, size.slab_slots));
  }
}

uint64_t VramCache::bytes() const {
  uint64_t bytes = 0;
  for (size_t i = 0; i < slabs_.size(); ++i) {
    bytes += slabs_[i].size() * shape_.classes[i].slab_bytes;
  }
  return bytes;
}

uint8_t* VramCache::memory_of(const Slot& slot) const {
  const CacheShape::Class& size = shape_.classes[slot.size_class];
  return slabs_[slot.size_class][slot.index / size.slab_slots]->data() +
         slot.index % size.slab_slots * size.slot_bytes;
}

VramCache::Lease VramCache::load(ExpertId expert, bool streaming, RamCache& from) {
  Lease lease = table_.admit(expert, streaming, [](const Slot&) { return false; });
  if (!lease) return nullptr;
  Lease source = from.find(expert);
  const Read& read = from.read_of(*source);

  // One copy takes the whole slot as it lies. A file's tensors nearly always share their
  // misalignment, so one shift aligns them all.
  const StoredExpert& stored = catalog_[expert];
  const size_t codes_at = read.layout.offset_of(stored.gate.codes);
  uint8_t* to = memory_of(*lease) + (round_up(codes_at, kCodeAlignment) - codes_at);

  Content& content = contents_[lease->id];
  if (const auto evicted = std::exchange(content.expert, expert)) note_change(*evicted);
  note_change(expert);
  if (!device_.is_complete(content.used)) device_.wait_in(StreamId::kTransfer, content.used);
  content.weights = stored.in(read.layout, to);
  content.filled = link_.send(std::as_bytes(std::span(read.destination, read.layout.bytes())), to,
                              std::move(source));
  return lease;
}

void VramCache::run(Rows x, std::span<const ExpertJob> jobs, std::span<const Slot* const> slots) {
  Accelerator::Event last;
  for (const Slot* slot : slots) {
    const Accelerator::Event filled = contents_[slot->id].filled;
    if (filled.serial > last.serial) last = filled;
  }
  if (!link_.has_ended(last)) device_.wait_in(StreamId::kCompute, last);
  device_.expert_ffn(x, jobs);
  const Accelerator::Event used = device_.record(StreamId::kCompute);
  for (const Slot* slot : slots) contents_[slot->id].used = used;
}

void VramCache::note_change(ExpertId expert) {
  if (has_changed_[expert]) return;
  has_changed_[expert] = true;
  changes_.push_back(expert);
}

bool VramCache::has_changes(size_t layer) const {
  const ExpertId first = catalog_.id(layer, 0);
  const ExpertId end = catalog_.id(layer + 1, 0);
  return std::ranges::any_of(changes_,
                             [&](ExpertId expert) { return expert >= first && expert < end; });
}

void VramCache::take_changes(FunctionRef<void(ExpertId, const ExpertWeights*)> visit) {
  link_.poll();
  for (const ExpertId expert : changes_) {
    const Slot* slot = table_.find(expert);
    const bool arrived = slot != nullptr && has_arrived(*slot);
    visit(expert, arrived ? &weights(*slot) : nullptr);
    has_changed_[expert] = slot != nullptr && !arrived;
  }
  std::erase_if(changes_, [&](ExpertId expert) { return !has_changed_[expert]; });
}

}  // namespace spillway
