#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "device/cpu/targets.h"
#include "device/sequence_rows.h"
#include "device/sparse_attention.h"

// The kernels under sparse_attention() and index_top_k(). All heads share each entry, so the heads
// lie along the vectors, a strip of them at a time, and an entry's values are broadcast.
namespace spillway::cpu {

inline constexpr size_t kEntryBatch = 64;
// Each group of this many dimensions has its own scale, since the rotary ones can be a hundred
// times the size of the others.
inline constexpr size_t kScaleGroup = 64;

// The entries that one row attends to, numbered from 0: the table's, and then the ring's.
struct EntryList {
  const SparseAttention& attention;
  const SequenceRows& sequence;
  size_t position;
  const float* chosen;  // null: all that it sees
  bool f32;

  size_t size() const { return attention.from_table(position) + attention.from_ring(position); }
  const uint8_t* operator[](size_t index) const;
};

// Up to kStrip heads' queries, packed as in strips-inl.h, with zeros for those missing.
struct QueryStrip {
  float* data;
  size_t width;

  static constexpr size_t floats(size_t width) {
    return (round_up(width, kStrip) + ceil_div(width, kScaleGroup)) * kStrip;
  }
  uint32_t* words() const { return reinterpret_cast<uint32_t*>(data); }
  float* scales(size_t group) const { return data + (round_up(width, kStrip) + group) * kStrip; }
};

// What a strip of heads has gathered from some entries: for each head its top score, the sum of
// exp(score - top), and the values weighted by that.
struct StripSums {
  float* data;
  size_t value_width;

  static constexpr size_t floats(size_t value_width) { return (2 + value_width) * kStrip; }
  float* top_scores() const { return data; }
  float* weights() const { return data + kStrip; }
  float* values() const { return data + 2 * kStrip; }  // [value_width, kStrip]
};

uint8_t* entry_address(const LatentKvTable& table, size_t index, bool f32);
void store_entry(const float* values, size_t width, uint8_t* entry, bool f32);

// `factor` multiplies the heads' scores.
void pack_heads(const float* heads, size_t count, float factor, bool f32, const QueryStrip& strip);
// Writes each head's values, times its factor. It spoils `sums`.
void unpack_heads(StripSums sums, const float* factors, size_t heads, float* out);

// Over the entries [first, end), which are as wide as the queries.
void attend_strip(const QueryStrip& queries, const EntryList& entries, size_t first, size_t end,
                  StripSums out);
// Adds `next` to `total`.
void merge_strips(StripSums total, StripSums next);

// Scores the keys from `first` on. `strips` has, for each strip, its queries and then its weights.
void score_keys(std::span<float> strips, const LatentKvTable& keys, bool f32, size_t first,
                std::span<float> scores);

}  // namespace spillway::cpu
