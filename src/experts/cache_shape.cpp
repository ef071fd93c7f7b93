#include "experts/cache_shape.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace spillway {
namespace {

// One expert is computed while the next arrives.
size_t min_slabs(const CacheShape::Class& size) {
  return ceil_div(std::min<size_t>(size.experts, 2), size.slab_slots);
}

size_t max_slabs(const CacheShape::Class& size) { return ceil_div(size.experts, size.slab_slots); }

}  // namespace

uint64_t CacheShape::min_bytes() const {
  uint64_t bytes = 0;
  for (const Class& size : classes) bytes += min_slabs(size) * size.slab_bytes;
  return bytes;
}

uint64_t CacheShape::max_bytes() const {
  uint64_t bytes = 0;
  for (const Class& size : classes) bytes += max_slabs(size) * size.slab_bytes;
  return bytes;
}

size_t CacheShape::slots_within(size_t size_class, uint64_t bytes) const {
  const Class& size = classes[size_class];
  const uint64_t least = min_bytes();
  const uint64_t most = max_bytes();
  require(bytes >= least, "the expert cache is too small");
  if (bytes >= most) return size.experts;
  const size_t more = (max_slabs(size) - min_slabs(size)) * (bytes - least) / (most - least);
  return std::min((min_slabs(size) + more) * size.slab_slots, size.experts);
}

}  // namespace spillway
