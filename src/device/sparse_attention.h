#pragma once

#include <algorithm>
#include <cstddef>

#include "device/operands.h"

// Sparse attention over a latent KV cache, as in MLA: all heads share one vector, an entry, for
// each token or block of tokens.
namespace spillway {

inline constexpr size_t kMaxLatentWidth = 1024;
// The width of the values in an entry is a multiple of this.
inline constexpr size_t kLatentWidthUnit = 8;
inline constexpr size_t kMaxLatentHeads = 128;
// The most that a row may choose among. Their numbers are exact as floats.
inline constexpr size_t kMaxEntries = size_t{1} << 20;

// How a sequence's entries lie: one after another in each page.
struct LatentKvLayout {
  size_t width = 0;  // 0: there is no table
  size_t per_page = 0;
  size_t tokens_per_entry = 1;

  // A token sees the entry that it completes.
  constexpr size_t visible(size_t position) const {
    return width == 0 ? 0 : (position + 1) / tokens_per_entry;
  }
};

// One sequence's entries. Pages are used in a circle, so a single one makes a ring. What has not
// been stored holds anything, NaNs included.
struct LatentKvTable : LatentKvLayout {
  KvPages state;

  const LatentKvLayout& layout() const { return *this; }
};

// One softmax over some entries of a table and the last few of a ring. An entry is a key, and its
// start is the value: queries are [tokens, heads * width], and results [tokens, heads * no more].
struct SparseAttention {
  size_t heads = 0;
  float scale = 1;
  LatentKvLayout table;
  // If there is a list, a row that sees more entries than it is wide attends only to those listed.
  Rows chosen;
  LatentKvLayout ring;           // of one page
  size_t window = 0;             // how many of the ring's last entries a row sees, its own included
  const float* sinks = nullptr;  // [heads]: unscaled scores that join only the denominator

  constexpr bool chooses(size_t position) const {
    return chosen.width > 0 && table.visible(position) > chosen.width;
  }
  constexpr size_t from_table(size_t position) const {
    return chooses(position) ? chosen.width : table.visible(position);
  }
  constexpr size_t from_ring(size_t position) const {
    return std::min(window, ring.visible(position));
  }
};

// Makes an entry of each `ratio` tokens: their values, weighted in each channel by a softmax of
// their scores + bias. With `overlap`, values and scores are twice as wide as an entry, which then
// takes the first halves of the block before it, if any, and the second halves of its own.
struct Compression {
  size_t ratio = 0;
  size_t width = 0;  // of an entry
  bool overlap = false;
  const float* bias = nullptr;  // [ratio, input_width()], by a token's place in its block

  constexpr size_t input_width() const { return overlap ? 2 * width : width; }
  // A softmax under way has a top score, a total weight and a weighted sum.
  constexpr size_t state_floats() const { return 3 * input_width(); }
  constexpr size_t completed(size_t position, size_t tokens) const {
    return (position + tokens) / ratio - position / ratio;
  }
};

}  // namespace spillway
