#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "device/expert_table.h"
#include "experts/vram_cache.h"

namespace spillway {

// The host's side of a GPU's expert table. It keeps the table in step with the VRAM cache, and so
// knows which of a layer's routes the GPU has followed by itself.
class GpuRouting {
 public:
  // Null if the GPU has no such table, or its table fails a trial.
  static std::unique_ptr<GpuRouting> make(Accelerator& device, const ExpertCatalog& catalog,
                                          VramCache& cache);

  GpuRouting(std::unique_ptr<ExpertTable> table, const ExpertCatalog& catalog, VramCache& cache);

  bool accepts(size_t layer) const { return accepted_[layer]; }
  // Whether the table lists all of a layer's experts, so that none can miss.
  bool is_resident(size_t layer) const { return counts_[layer] == catalog_.experts_per_layer(); }

  // Brings the table up to date, if this layer's part of it is not.
  void update(size_t layer);
  ExpertTable& table() const { return *table_; }
  // Moves the routes that the table does not serve to the front, and returns them.
  std::span<Route> gather_misses(size_t layer, std::span<Route> routes) const;

 private:
  std::unique_ptr<ExpertTable> table_;
  const ExpertCatalog& catalog_;
  VramCache& cache_;
  std::vector<bool> accepted_;  // by layer
  std::vector<size_t> counts_;  // by layer, of those listed
  std::vector<bool> listed_;    // by expert
  std::vector<ExpertTable::Entry> entries_;
};

}  // namespace spillway
