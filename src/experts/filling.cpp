#include "experts/filling.h"

#include <algorithm>
#include <vector>

namespace spillway {
namespace {

bool is_full(const SlotTable& table, const ExpertCatalog& catalog) {
  return std::ranges::none_of(catalog.size_classes(), [&](const ExpertCatalog::SizeClass& size) {
    return table.has_empty_slot(size.example);
  });
}

// Those never used are taken from all layers alike, or a prompt would leave PCIe idle through
// the first layers and wait for it in the rest.
std::vector<ExpertId> order_for_vram(const Usage& usage) {
  std::vector<ExpertId> order = usage.hottest_first();
  const auto is_used = [&](ExpertId expert) { return usage.rate(expert) > 0; };
  std::ranges::stable_sort(std::ranges::partition_point(order, is_used), order.end(), {},
                           [&](ExpertId expert) { return expert % usage.experts_per_layer(); });
  return order;
}

}  // namespace

void fill_empty_slots(RamCache& ram, const Usage& usage) {
  const bool holds_all = ram.can_hold_everything();
  for (const ExpertId expert : usage.hottest_first()) {
    if (!holds_all && usage.rate(expert) == 0) return;
    const bool has_room = holds_all || ram.table().has_empty_slot(expert);
    if (has_room && !ram.find(expert)) ram.load(expert, false, Read::Priority::kBackground);
  }
}

void fill_empty_slots(VramCache& vram, RamCache& ram, const ExpertCatalog& catalog,
                      size_t first_layer, const Usage& usage, FunctionRef<bool()> keep_going) {
  const SlotTable& table = vram.table();
  // An idle engine asks twice a second, and nearly always of a full cache.
  const auto order = is_full(table, catalog) ? std::vector<ExpertId>() : order_for_vram(usage);
  for (const ExpertId expert : order) {
    if (catalog.layer_of(expert) < first_layer || table.find(expert)) continue;
    if (!table.has_empty_slot(expert)) continue;
    const RamCache::Lease slot = ram.find(expert);
    if (!slot) continue;
    // Colder experts must not take the place of one that is still on its way.
    if (ram.read_of(*slot).status() != Read::Status::kDone || !keep_going()) break;
    vram.load(expert, false, ram);
  }
  vram.link().drain();
}

}  // namespace spillway
