#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "experts/ram_cache.h"
#include "experts/vram_cache.h"

namespace spillway {

// An expert that a layer uses, for its routes [first, end), and how far along its way it is.
struct ExpertRequest {
  ExpertId expert = 0;
  size_t first = 0;
  size_t end = 0;
  size_t done = 0;  // the first route without a result

  bool on_gpu = false;      // is to be computed there
  bool wants_copy = false;  // is to be copied there, and that has not begun
  SlotTable::Lease ram;
  SlotTable::Lease vram;
  bool was_read = false;
  bool was_copied = false;

  size_t rows_left() const { return end - done; }
};

// Brings a layer's experts from disk to RAM and on to VRAM, in the order of their use and as far
// ahead as there are slots. After them come prefetches: a later layer's, before its routing is
// known.
class FetchPipeline {
 public:
  static constexpr size_t kWholeLayer = SIZE_MAX;

  // `vram` may be null. It serves the layers from `first_gpu_layer` on.
  FetchPipeline(const ExpertCatalog& catalog, RamCache& ram, VramCache* vram,
                size_t first_gpu_layer);

  // Lists the experts of `routes`, which are sorted by expert, and leases those that are cached.
  // On a GPU the others are to be copied, unless the caller changes that before advance().
  std::span<ExpertRequest> begin(size_t layer, std::span<const Route> routes, bool streaming);
  // How many of that layer's experts were copied before it began, whether or not it uses them.
  size_t copies_prefetched() const { return copies_prefetched_; }
  // For a long chunk. Adds the next layer's experts, to be brought as far as RAM, except those that
  // the last long chunk did without.
  void prefetch_next_layer();
  // The same for the first two layers, which keep the disk busy while embeddings are looked up.
  void prefetch_first_layers();
  // Brings up to `most` of a layer's prefetches on to VRAM, those that `policy` expects soonest.
  void copy_prefetches(size_t layer, size_t most, const EvictionPolicy& policy);
  // For when the caller has set `wants_copy` after an advance().
  void look_for_copies() { first_uncopied_ = first_open_; }

  // Starts whatever can be started.
  void advance();
  // Whether the expert can be computed now, or on a GPU queued. Throws if its read has failed.
  bool is_ready(const ExpertRequest& request);
  // How many to compute before the next advance(), so that neither disk nor PCIe runs dry.
  size_t max_experts_per_run() const;
  // For a request with all its results.
  void release(ExpertRequest& request);
  // Returns once the first request without its results may have become ready. `reads_ended` is from
  // before the last advance().
  void wait(uint64_t reads_ended);

  // Gives up every slot.
  void clear();

 private:
  bool is_prefetch(size_t index) const { return index >= count_; }
  bool must_wait_for_ring(const SlotTable& table, size_t index) const;
  void prefetch_layer(size_t layer);
  bool claim(ExpertRequest& request);
  bool start_read(size_t index);
  bool start_copy(size_t index);
  void give_up_last(SlotTable::Lease ExpertRequest::* lease);
  void drop(std::vector<ExpertRequest>& requests);

  const ExpertCatalog& catalog_;
  RamCache& ram_;
  VramCache* vram_;
  size_t first_gpu_layer_;

  std::vector<bool> passed_over_;  // by expert

  size_t layer_ = 0;
  bool streaming_ = false;
  std::vector<ExpertRequest> requests_;  // the layer's own, then the prefetches
  std::vector<ExpertRequest> previous_;  // empty, except within begin()
  std::vector<ExpertRequest*> ranked_;   // within copy_prefetches()
  size_t copies_prefetched_ = 0;
  size_t count_ = 0;  // of the layer's own
  // The first request that is not computed, whose read has not begun, and whose copy has not.
  size_t first_open_ = 0;
  size_t first_unread_ = 0;
  size_t first_uncopied_ = 0;
};

}  // namespace spillway
