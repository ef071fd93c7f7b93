#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "device/device.h"
#include "experts/catalog.h"
#include "experts/eviction.h"
#include "experts/expert_stats.h"
#include "experts/ram_cache.h"

namespace spillway {

// Runs a model's routed experts, wherever they are. Each expert that a layer needs is read at most
// once, and those at hand are computed while the others arrive.
//
// A row's results are added in the order of the experts' numbers, whatever the order of arrival.
// To bound what must be kept until then, the routes are sorted by expert and taken in waves.
class ExpertPool {
 public:
  // What it takes besides the cache's slots.
  static uint64_t overhead_bytes(const ExpertCatalog& catalog);

  ExpertPool(Device& device, const ExpertCatalog& catalog, std::unique_ptr<EvictionPolicy> policy,
             ReadMethod method, uint64_t cache_bytes);

  // Reads an expert when the disk has nothing better to do.
  void prefetch(ExpertId expert);
  // Starts the reads for a layer. `x` and `routes`, which it reorders, are used until finish().
  void submit(size_t layer, Rows x, std::span<Route> routes);
  // Adds the weighted results to `sums`. If a read fails it throws, and the pool stays usable.
  void finish(Rows sums);

  // Never between submit() and finish(), and up to the first size.
  void resize_cache(uint64_t bytes);
  // If the cache can hold every expert, prefetches them all.
  void fill_cache();
  void wait_for_prefetches();

  ExpertStats stats() const;

 private:
  // An expert that the layer needs, for routes [first, end).
  struct Need {
    ExpertId expert;
    size_t first;
    size_t end;
    size_t done;                     // the first route without a result
    RamCache::Slot* slot = nullptr;  // pinned
    bool in_ring = false;            // read for this prompt
  };

  void list_needs(size_t layer);
  void claim_hits();
  void start_reads();
  void read_next_layer();
  void run_wave(size_t first, size_t end, Rows sums);
  bool run_arrivals(std::span<Need> wave, size_t first, size_t end);
  bool unblock(std::span<Need> wave);
  RamCache::Slot* load_pinned(ExpertId expert, ReadQueue::Priority priority);
  void release(Need& need);
  void release_lookahead();
  size_t ring_size(ExpertId expert) const;

  Device& device_;
  const ExpertCatalog& catalog_;
  std::unique_ptr<EvictionPolicy> policy_;
  RamCache cache_;
  std::unique_ptr<Buffer> results_;  // one wave's
  ExpertStats stats_;

  // The layer that was submitted.
  Rows x_;
  std::span<Route> routes_;
  std::vector<Need> needs_;
  size_t first_unread_ = 0;  // among needs_
  std::vector<float> shares_;
  std::vector<ExpertJob> jobs_;

  // A prompt's experts pass through a ring of slots, so that they do not flush the cache.
  bool streaming_ = false;
  size_t ring_used_ = 0;
  // The next layer's experts, read into the ring before its routing is known.
  std::vector<RamCache::Slot*> lookahead_;
  ExpertId lookahead_next_ = 0;
  ExpertId lookahead_end_ = 0;
};

}  // namespace spillway
