#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bench/synth/recipe.h"

namespace spillway::synth {

// These blocks have no scale of their own, so their codes always give the same.
inline constexpr Distribution kFp4Codes{0, 2.926F};
inline constexpr Distribution kInt4Codes{0, 4.583F};
inline constexpr Distribution kInt8Codes{0, 73.9F};

// Makes encoded weights faster than a disk takes them. Shaping values is slow, so that is done once
// for a small pool of each kind. A draw copies from the pool with fresh random bits wherever any
// will do (codes, signs, mantissas), so the output does not repeat.
class RandomBlocks {
 public:
  explicit RandomBlocks(uint64_t seed) : state_(seed) {}

  // Whole blocks, at least one and at most `most` bytes, valid until the next call. Only
  // floating-point encodings can have a mean.
  std::span<const uint8_t> draw(Encoding encoding, Distribution values, uint64_t most);
  // One row of a table of ids, valid until the next call.
  std::span<const uint8_t> draw_row(Ids ids, size_t length);

 private:
  struct Pool {
    Encoding encoding;
    Distribution values;
    std::vector<uint8_t> blocks;
    std::vector<uint8_t> free_bits;  // a mask over `blocks`
  };

  const Pool& pool(Encoding encoding, Distribution values);

  uint64_t state_;
  std::vector<Pool> pools_;
  std::vector<uint8_t> drawn_;
};

}  // namespace spillway::synth
