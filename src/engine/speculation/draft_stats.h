#pragma once

#include <cstdint>

namespace spillway {

// Running totals, over the batches that take an answer's own tokens.
struct DraftStats {
  uint64_t passes = 0;  // a batch counts once for each answer in it
  uint64_t drafted = 0;
  uint64_t accepted = 0;

  double tokens_per_pass() const {
    return passes == 0 ? 1 : 1 + static_cast<double>(accepted) / static_cast<double>(passes);
  }
  DraftStats operator-(const DraftStats& earlier) const {
    return {passes - earlier.passes, drafted - earlier.drafted, accepted - earlier.accepted};
  }
};

}  // namespace spillway
