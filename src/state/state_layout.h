#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>

#include "base/arithmetic.h"
#include "device/operands.h"

namespace spillway {

struct StateRegion {
  size_t stage = 0;
  size_t offset = 0;
  size_t bytes = 0;
};

// What one stage of a model remembers of a sequence. Its layers declare two kinds, and nothing that
// copies, shares or rewinds state needs to know more than that.
class StateLayout {
 public:
  static constexpr size_t kAllTokens = std::numeric_limits<size_t>::max();

  explicit StateLayout(size_t stage = 0) : stage_(stage) {}

  // The KV cache: state that grows with the sequence, `bytes` for every kPageTokens, and never
  // changes once written. It can be cut back to any length. A new token reads what at most `reach`
  // others left.
  StateRegion add_kv_cache(size_t bytes, size_t reach = kAllTokens) {
    kv_bytes_by_reach_[reach] += bytes;
    return append(page_bytes_, bytes);
  }
  // Recurrent state, which every token rewrites, starting from zeros. Only a snapshot can bring it
  // back.
  StateRegion add_recurrent(size_t bytes) { return append(recurrent_bytes_, bytes); }

  size_t page_bytes() const { return page_bytes_; }
  size_t recurrent_bytes() const { return recurrent_bytes_; }
  // What a token reads and writes after `context` others.
  size_t traffic(size_t context) const {
    size_t total = 2 * recurrent_bytes_;
    for (const auto& [reach, bytes] : kv_bytes_by_reach_) {
      total += bytes * std::min(reach, context) / kPageTokens;
    }
    return total;
  }

 private:
  static constexpr size_t kAlignment = 4096;

  StateRegion append(size_t& total, size_t bytes) const {
    const StateRegion region{stage_, total, bytes};
    total += round_up(bytes, kAlignment);
    return region;
  }

  size_t stage_;
  size_t page_bytes_ = 0;
  size_t recurrent_bytes_ = 0;
  std::map<size_t, size_t> kv_bytes_by_reach_;
};

}  // namespace spillway
