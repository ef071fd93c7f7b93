#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace spillway {

// How a cache's bytes become slots. Each size class of experts has slots of its own, and gets the
// same share of its experts.
struct CacheShape {
  // Memory comes and goes a slab at a time.
  struct Class {
    size_t experts = 0;
    size_t slot_bytes = 0;
    size_t slab_slots = 1;
    uint64_t slab_bytes = 0;
  };

  std::vector<Class> classes;

  // The least that runs, and the most that helps.
  uint64_t min_bytes() const;
  uint64_t max_bytes() const;
  size_t slots_within(size_t size_class, uint64_t bytes) const;
};

}  // namespace spillway
