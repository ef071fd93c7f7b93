#include "device/cpu/latent_block.h"

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/latent_block.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/cells-inl.h"
#include "device/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

// A batch's weights add up to at most 8 times their norm, which this leaves room for.
constexpr float kWeightNorm = 8150;
static_assert(kEntryBatch == 64);

using Scores = std::array<float, kEntryBatch * kStrip>;

// The baseline keeps F32 products, so that tests can tell a model's own rounding from attention's.
using FastOperands = std::conditional_t<HWY_TARGET == HWY_SSE2, SingleFloats, IntegerPairs>;

// Calls `visit(group, first, count)` for each run of dimensions that shares a scale.
template <typename Operands>
HWY_INLINE void for_each_group(size_t width, const auto& visit) {
  constexpr size_t kWidth = std::is_same_v<Operands, SingleFloats> ? kMaxLatentWidth : kScaleGroup;
  for (size_t first = 0; first < width; first += kWidth) {
    visit(first / kWidth, first, std::min(kWidth, width - first));
  }
}

// Some entries, packed as the rows of products.
template <typename Cell, typename Operands>
class Batch {
 public:
  // Rows a power of two apart would share a few sets of the L1 cache.
  explicit Batch(size_t width) : width_(width), stride_(words_for<Operands>(width) + 16) {}

  template <typename Address>
  HWY_NOINLINE HWY_FLATTEN void load(size_t count, const Address& address) {
    count_ = count;
    for (size_t i = 0; i < count; ++i) entries_[i] = padded(i, address(i));
    std::fill(entries_.begin() + count, entries_.end(), entries_[0]);
    for (size_t at = 0; at < round_up(count, kStrip); at += kLanes) {
      for_each_group<Operands>(width_, [&](size_t group, size_t first, size_t size) HWY_ATTR {
        const auto value = [&](size_t i, size_t to) HWY_ATTR { return read(at + i, first + to); };
        const Floats factor =
            Operands::factors(row_squares(value, round_up(size, kStrip)), kLargestNorm);
        hn::Store(factor, kF32, &factors_[group][at]);
        hn::Store(splat(1) / factor, kF32, &scales_[group][at]);
      });
    }
    for (size_t i = 0; i < count; ++i) {
      for_each_group<Operands>(width_, [&](size_t group, size_t first, size_t size) HWY_ATTR {
        pack_row<Operands>([&](size_t at) HWY_ATTR { return read(i, first + at); }, size,
                           splat(factors_[group][i]),
                           &words_[i * stride_ + words_for<Operands>(first)]);
      });
    }
  }

  // [entries, kStrip], and then zeros.
  HWY_NOINLINE HWY_FLATTEN void score(const QueryStrip& queries, Scores& scores) const {
    scores.fill(0);
    for_each_group<Operands>(width_, [&](size_t group, size_t first, size_t size) HWY_ATTR {
      const size_t word = words_for<Operands>(first);
      const float* query_scales = queries.scales(group);
      multiply_strip<Operands>(
          {&words_[word], count_, stride_}, queries.words() + word * kStrip,
          words_for<Operands>(size), [&](size_t entry, size_t at, Floats sums) HWY_ATTR {
            const WholeVector v{at};
            float* row = &scores[entry * kStrip];
            const Floats scale = v.load(query_scales) * splat(scales_[group][entry]);
            v.store(hn::MulAdd(sums, scale, v.load(row)), row);
          });
    });
  }

  // Adds the entries to `sums` by their scores, under the new top scores.
  HWY_NOINLINE HWY_FLATTEN void gather(Scores& scores, StripSums sums) {
    HWY_ALIGN PerHead fades;
    along_strip([&](WholeVector v) HWY_ATTR { v.store(weigh(scores, v, sums), fades.data()); });
    HWY_ALIGN PackedColumns weights;
    HWY_ALIGN PackedColumns columns;
    for_each_group<Operands>(sums.value_width, [&](size_t group, size_t start,
                                                   size_t size) HWY_ATTR {
      HWY_ALIGN const PerHead scales = pack_weights(scores, group, weights);
      // A strip's worth of the entries' columns at a time, each as a row.
      for (size_t first = start; first < start + size; first += kStrip) {
        pack_columns<Operands>([&](size_t i, size_t at) HWY_ATTR { return read(i, first + at); },
                               count_,
                               [&](size_t i, size_t) HWY_ATTR { return splat(factors_[group][i]); },
                               columns.data(), [] {});
        float* out = sums.values() + first * kStrip;
        multiply_strip<Operands>(
            {columns.data(), std::min(kStrip, sums.value_width - first), 1, kStrip}, weights.data(),
            depth_for<Operands>(count_), [&](size_t row, size_t at, Floats products) HWY_ATTR {
              const WholeVector v{at};
              const Floats faded = v.load(out + row * kStrip) * v.load(fades.data());
              v.store(hn::MulAdd(products, v.load(scales.data()), faded), out + row * kStrip);
            });
      }
    });
  }

 private:
  using PerHead = std::array<float, kStrip>;
  using PerGroup = std::array<std::array<float, kEntryBatch>, kMaxLatentWidth / kScaleGroup>;
  using PackedColumns = std::array<uint32_t, words_for<Operands>(kEntryBatch) * kStrip>;

  // Entries are read in whole strips, so one of another width needs a copy.
  HWY_INLINE const Cell* padded(size_t index, const uint8_t* bytes) {
    const auto* entry = reinterpret_cast<const Cell*>(bytes);
    if (width_ % kStrip == 0) return entry;
    Cell* copy = &copies_[index * round_up(width_, kStrip)];
    std::fill(std::copy_n(entry, width_, copy), copy + round_up(width_, kStrip), Cell{});
    return copy;
  }

  HWY_INLINE Floats read(size_t entry, size_t at) const { return load_cells(entries_[entry] + at); }

  // Turns scores into weights, and returns how much earlier sums fade.
  HWY_INLINE Floats weigh(Scores& scores, WholeVector v, StripSums sums) const {
    Floats top = v.load(sums.top_scores());
    for (size_t i = 0; i < count_; ++i) top = hn::Max(top, v.load(&scores[i * kStrip]));
    const Floats fade = share<SingleFloats>(v.load(sums.top_scores()) - top);
    Floats total = v.load(sums.weights()) * fade;
    for (size_t i = 0; i < count_; ++i) {
      const Floats weight = share<Operands>(v.load(&scores[i * kStrip]) - top);
      v.store(weight, &scores[i * kStrip]);
      total += weight;
    }
    v.store(top, sums.top_scores());
    v.store(total, sums.weights());
    return fade;
  }

  // Packs the weights for one group of the entries' words, and returns the products' scales.
  HWY_INLINE PerHead pack_weights(const Scores& weights, size_t group, PackedColumns& out) const {
    const auto scaled = [&](size_t i, size_t at) HWY_ATTR {
      return hn::Load(kF32, &weights[i * kStrip + at]) * splat(scales_[group][i]);
    };
    PerHead scales;
    std::array<Floats, kStrip / kLanes> factors;
    along_strip([&](WholeVector v) HWY_ATTR {
      std::array squares{splat(0), splat(0), splat(0), splat(0)};
      for (size_t i = 0; i < count_; i += squares.size()) {
        HWY_UNROLL(4)
        for (size_t j = 0; j < squares.size(); ++j) {
          squares[j] = hn::MulAdd(scaled(i + j, v.at), scaled(i + j, v.at), squares[j]);
        }
      }
      Floats& factor = factors[v.at / kLanes];
      factor = Operands::factors(squares[0] + squares[1] + squares[2] + squares[3], kWeightNorm);
      v.store(splat(1) / factor, scales.data());
    });
    pack_columns<Operands>(
        scaled, count_, [&](size_t, size_t at) HWY_ATTR { return factors[at / kLanes]; },
        out.data(), [] {});
    return scales;
  }

  size_t width_;
  size_t stride_;
  size_t count_ = 0;
  std::array<const Cell*, kEntryBatch> entries_;
  HWY_ALIGN PerGroup factors_;
  HWY_ALIGN PerGroup scales_;
  HWY_ALIGN std::array<uint32_t, kEntryBatch*(words_for<Operands>(kMaxLatentWidth) + 16)> words_;
  std::array<Cell, kEntryBatch * kMaxLatentWidth> copies_;
};

// to[column][row] = from[row][column]. The rows, and `from_stride`, are multiples of four.
template <typename Word>
void transpose(const Word* from, size_t from_stride, size_t rows, size_t columns, Word* to,
               size_t to_stride) {
  const hn::Full128<Word> d;
  for (size_t column = 0; column < columns; column += 4) {
    for (size_t row = 0; row < rows; row += 4) {
      const auto load = [&](size_t i) HWY_ATTR {
        return hn::LoadU(d, from + (row + i) * from_stride + column);
      };
      const auto square = transpose_quads(std::array{load(0), load(1), load(2), load(3)});
      HWY_UNROLL(4)
      for (size_t i = 0; i < 4; ++i) {
        if (column + i < columns) hn::StoreU(square[i], d, to + (column + i) * to_stride + row);
      }
    }
  }
}

template <typename Operands>
void pack_heads_as(const float* heads, size_t count, float factor, const QueryStrip& strip) {
  const size_t depth = words_for<Operands>(strip.width);
  // Four heads at a time.
  std::array<uint32_t, 4 * words_for<Operands>(kMaxLatentWidth)> packed;
  for (size_t head = 0; head < kStrip; ++head) {
    uint32_t* row = &packed[head % 4 * depth];
    if (head >= count) std::fill_n(row, depth, 0);
    for_each_group<Operands>(strip.width, [&](size_t group, size_t first, size_t size) HWY_ATTR {
      strip.scales(group)[head] =
          head < count ? factor * pack_query<Operands>(heads + head * strip.width + first, size,
                                                       row + words_for<Operands>(first))
                       : 0;
    });
    if (head % 4 == 3) transpose(packed.data(), depth, 4, depth, strip.words() + head - 3, kStrip);
  }
}

void pack(const float* heads, size_t count, float factor, bool f32, const QueryStrip& strip) {
  constexpr std::array kByPrecision{pack_heads_as<FastOperands>, pack_heads_as<SingleFloats>};
  kByPrecision[f32 ? 1 : 0](heads, count, factor, strip);
}

void unpack(StripSums sums, const float* factors, size_t heads, float* out) {
  for (size_t i = 0; i < sums.value_width; ++i) {
    float* row = sums.values() + i * kStrip;
    along_strip([&](WholeVector v) HWY_ATTR { v.store(v.load(row) * v.load(factors), row); });
  }
  transpose(sums.values(), kStrip, sums.value_width, heads, out, sums.value_width);
}

template <typename Cell, typename Operands>
void attend_with(const QueryStrip& queries, const EntryList& entries, size_t first, size_t end,
                 StripSums out) {
  std::fill_n(out.data, StripSums::floats(out.value_width), 0.0F);
  std::fill_n(out.top_scores(), kStrip, std::numeric_limits<float>::lowest());
  Batch<Cell, Operands> batch(queries.width);
  HWY_ALIGN Scores scores;
  for (; first < end; first += kEntryBatch) {
    batch.load(std::min(kEntryBatch, end - first), [&](size_t i) { return entries[first + i]; });
    batch.score(queries, scores);
    batch.gather(scores, out);
  }
}

void attend(const QueryStrip& queries, const EntryList& entries, size_t first, size_t end,
            StripSums out) {
  (entries.f32 ? attend_with<float, SingleFloats>
               : attend_with<Half, FastOperands>)(queries, entries, first, end, out);
}

void merge(StripSums total, StripSums next) {
  along_strip([&](WholeVector v) HWY_ATTR {
    const Floats top = hn::Max(v.load(total.top_scores()), v.load(next.top_scores()));
    const Floats fade = share<SingleFloats>(v.load(total.top_scores()) - top);
    const Floats fade_next = share<SingleFloats>(v.load(next.top_scores()) - top);
    v.store(top, total.top_scores());
    // The values follow the weights.
    for (size_t at = 0; at <= total.value_width * kStrip; at += kStrip) {
      const Floats faded = v.load(total.weights() + at) * fade;
      v.store(hn::MulAdd(v.load(next.weights() + at), fade_next, faded), total.weights() + at);
    }
  });
}

// In F32, because the highest scores are chosen, and close ones would change places.
template <typename Cell>
void score_with(std::span<float> strips, const LatentKvTable& keys, size_t first,
                std::span<float> out) {
  Batch<Cell, SingleFloats> batch(keys.width);
  HWY_ALIGN Scores products;
  std::ranges::fill(out, 0.0F);
  const size_t floats = QueryStrip::floats(keys.width);
  for (size_t at = 0; at < out.size(); at += kEntryBatch) {
    const size_t count = std::min(kEntryBatch, out.size() - at);
    batch.load(count, [&](size_t i) {
      return entry_address(keys, first + at + i, std::is_same_v<Cell, float>);
    });
    for (size_t strip = 0; strip < strips.size(); strip += floats + kStrip) {
      batch.score({&strips[strip], keys.width}, products);
      const float* weights = &strips[strip + floats];
      for (size_t i = 0; i < count; ++i) {
        Floats sum = hn::Zero(kF32);
        along_strip([&](WholeVector v) HWY_ATTR {
          sum = hn::MulAdd(hn::ZeroIfNegative(v.load(&products[i * kStrip])), v.load(weights), sum);
        });
        out[at + i] += hn::ReduceSum(kF32, sum);
      }
    }
  }
}

void score(std::span<float> strips, const LatentKvTable& keys, bool f32, size_t first,
           std::span<float> out) {
  (f32 ? score_with<float> : score_with<Half>)(strips, keys, first, out);
}

void store(const float* values, size_t width, uint8_t* entry, bool f32) {
  if (f32) {
    std::copy_n(values, width, reinterpret_cast<float*>(entry));
    return;
  }
  for_each_vector(width, [&](auto v) HWY_ATTR {
    hn::StoreN(hn::DemoteTo(kHalves, v.load(values)), kHalves,
               reinterpret_cast<hwy::float16_t*>(entry) + v.at, width - v.at);
  });
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(pack);
HWY_EXPORT(unpack);
HWY_EXPORT(attend);
HWY_EXPORT(merge);
HWY_EXPORT(score);
HWY_EXPORT(store);

const uint8_t* EntryList::operator[](size_t index) const {
  if (index >= attention.from_table(position)) {
    const std::array ring{reinterpret_cast<uint8_t*>(sequence.state)};
    return entry_address({attention.ring, {ring}},
                         attention.ring.visible(position) - (size() - index), f32);
  }
  return entry_address({attention.table, sequence.pages},
                       chosen ? static_cast<size_t>(chosen[index]) : index, f32);
}

uint8_t* entry_address(const LatentKvTable& table, size_t index, bool f32) {
  const std::span pages = table.state.pages;
  return pages[index / table.per_page % pages.size()] + table.state.offset +
         index % table.per_page * table.width * (f32 ? sizeof(float) : sizeof(uint16_t));
}

void store_entry(const float* values, size_t width, uint8_t* entry, bool f32) {
  HWY_DYNAMIC_DISPATCH(store)(values, width, entry, f32);
}

void pack_heads(const float* heads, size_t count, float factor, bool f32, const QueryStrip& strip) {
  HWY_DYNAMIC_DISPATCH(pack)(heads, count, factor, f32, strip);
}

void unpack_heads(StripSums sums, const float* factors, size_t heads, float* out) {
  HWY_DYNAMIC_DISPATCH(unpack)(sums, factors, heads, out);
}

void attend_strip(const QueryStrip& queries, const EntryList& entries, size_t first, size_t end,
                  StripSums out) {
  HWY_DYNAMIC_DISPATCH(attend)(queries, entries, first, end, out);
}

void merge_strips(StripSums total, StripSums next) { HWY_DYNAMIC_DISPATCH(merge)(total, next); }

void score_keys(std::span<float> strips, const LatentKvTable& keys, bool f32, size_t first,
                std::span<float> scores) {
  HWY_DYNAMIC_DISPATCH(score)(strips, keys, f32, first, scores);
}

}  // namespace spillway::cpu
#endif
