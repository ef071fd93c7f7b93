#pragma once

#include <cstddef>
#include <cstdint>

namespace spillway {

// What a batch is for, which decides how its experts are cached and prefetched. A prefill streams
// them through a ring of slots, in order. A decode batch caches them, since the next will use many
// of the same.
enum class Phase : uint8_t { kPrefill, kDecode };

// The phase of a batch that has this many prompt tokens. A few are too few to flush the cache.
inline Phase phase_with_prompt(size_t tokens) {
  return tokens < 16 ? Phase::kDecode : Phase::kPrefill;
}

}  // namespace spillway
