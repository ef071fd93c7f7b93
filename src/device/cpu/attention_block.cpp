#include "device/cpu/attention_block.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/attention_block.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/cells-inl.h"
#include "device/cpu/lookahead-inl.h"
#include "device/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

// Finite, so that the difference of two is zero and not NaN.
constexpr float kNoScore = std::numeric_limits<float>::lowest();
// A page's weights add up to at most 11.4 times their norm, which these leave room for.
constexpr float kValueNorm = 16000;
constexpr float kWeightNorm = 11700;
static_assert(kPageTokens == 128);

// One key head's keys or values in a page, as F32.
template <typename Cell>
struct PageReader {
  const Cell* cells;
  const Half* scales;  // of int8 cells
  Lookahead next;

  // Two passes read each strip. Each calls this for every two rows, which prefetches all of `next`.
  HWY_INLINE void prefetch() { next.fetch<kStrip * sizeof(Cell)>(); }
  // At one dimension of the strip of positions from `first` on.
  HWY_INLINE Floats keys(size_t first, size_t head_size, size_t dimension, size_t at) const {
    const Floats keys = load_cells(cells + first * head_size + dimension * kStrip + at);
    if constexpr (!std::is_same_v<Cell, int8_t>) return keys;
    return keys * load_cells(scales + dimension / kStrip * kPageTokens + first + at);
  }
  // At one position of the strip of dimensions from `first` on.
  HWY_INLINE Floats values(size_t first, size_t position, size_t at) const {
    const Floats values = load_cells(cells + first * kPageTokens + position * kStrip + at);
    if constexpr (!std::is_same_v<Cell, int8_t>) return values;
    return values * splat(hwy::F32FromF16(scales[first / kStrip * kPageTokens + position]));
  }
};

// One call of attend_block(). It packs each strip of keys or values once, for all the queries.
template <typename Cell, typename Operands>
class BlockAttention {
 public:
  BlockAttention(const KvCache& cache, const QueryBlock& block, PartialSums out)
      : cache_(cache), block_(block), out_(out), depth_(words_for<Operands>(cache.head_size)) {}

  void run(Rows queries, float score_scale, size_t first) {
    std::fill_n(out_.values(0), block_.count * out_.padded_size, 0.0F);
    for (size_t query = 0; query < block_.count; ++query) {
      const float* head = block_.head(queries, query, cache_.head_size);
      query_scales_[query] =
          score_scale * pack_query<Operands>(head, cache_.head_size, &queries_[query * depth_]);
      out_.top_score(query) = kNoScore;
      out_.weight(query) = 0;
    }

    const size_t end = std::min(first + kBlockPositions, block_.visible(block_.count - 1));
    const size_t head = block_.kv_head;
    for (size_t position = first; position < end; position += kPageTokens) {
      const size_t length = std::min(kPageTokens, end - position);
      const Cell* values = cache_.values<Cell>(position, head);
      // The next task is likely to be the next head's.
      const Cell* next = position + length < end ? cache_.keys<Cell>(position + length, head)
                                                 : cache_.keys<Cell>(first, head + 1);
      score({cache_.keys<Cell>(position, head), cache_.key_scales<Half>(position, head),
             Lookahead(values)},
            length);
      PageReader<Cell> reader{values, cache_.value_scales<Half>(position, head), Lookahead(next)};
      measure_values(reader, length);
      weigh(position, length);
      gather(reader, length);
    }
  }

 private:
  static constexpr size_t kPageWords = words_for<Operands>(kPageTokens);

  HWY_NOINLINE HWY_FLATTEN void score(PageReader<Cell> page, size_t length) {
    const size_t size = cache_.head_size;
    for (size_t first = 0; first < length; first += kStrip) {
      const auto keys = [&](size_t i, size_t at) HWY_ATTR { return page.keys(first, size, i, at); };
      // Even and odd dimensions have a sum each, which halves the chain.
      std::array<std::array<Floats, 2>, kStrip / kLanes> squares;
      along_strip([&](WholeVector v) HWY_ATTR { squares[v.at / kLanes] = {splat(0), splat(0)}; });
      const auto add_squares = [&](size_t i, size_t parity) HWY_ATTR {
        along_strip([&](WholeVector v) HWY_ATTR {
          Floats& sum = squares[v.at / kLanes][parity];
          sum = hn::MulAdd(keys(i + parity, v.at), keys(i + parity, v.at), sum);
        });
      };
      for (size_t i = 0; i + 1 < size; i += 2) {
        page.prefetch();
        add_squares(i, 0);
        add_squares(i, 1);
      }
      if (size % 2 == 1) add_squares(size - 1, 0);

      std::array<Floats, kStrip / kLanes> factors;
      std::array<Floats, kStrip / kLanes> scales;
      HWY_UNROLL(8)
      for (size_t i = 0; i < factors.size(); ++i) {
        factors[i] = Operands::factors(squares[i][0] + squares[i][1], kLargestNorm);
        scales[i] = splat(1) / factors[i];
      }
      pack_columns<Operands>(
          keys, size, [&](size_t, size_t at) HWY_ATTR { return factors[at / kLanes]; },
          strip_.data(), [&]() HWY_ATTR { page.prefetch(); });
      multiply_strip<Operands>(
          {queries_.data(), block_.count, depth_}, strip_.data(), depth_for<Operands>(size),
          [&](size_t query, size_t at, Floats sums) HWY_ATTR {
            hn::Store(sums * scales[at / kLanes], kF32, &scores_[query * kPageTokens + first + at]);
          });
    }
  }

  HWY_NOINLINE HWY_FLATTEN void measure_values(PageReader<Cell>& reader, size_t length) {
    PageReader page = reader;
    for (size_t at = 0; at < round_up(length, kStrip); at += kLanes) {
      const auto values = [&](size_t row, size_t dimension) HWY_ATTR {
        if (row % (2 * kStrip / kLanes) == 0) page.prefetch();
        return page.values(round_down(dimension, kStrip), at + row, dimension % kStrip);
      };
      const Floats factor = Operands::factors(row_squares(values, cache_.head_size), kValueNorm);
      hn::Store(factor, kF32, &value_factors_[at]);
      hn::Store(splat(1) / factor, kF32, &value_scales_[at]);
    }
    reader = page;
  }

  // Turns scores into weights, under each query's new top score. Each step is done for all the
  // queries before the next, so that their long chains of instructions overlap.
  HWY_NOINLINE HWY_FLATTEN void weigh(size_t position, size_t length) {
    HWY_ALIGN PerQuery tops{};
    HWY_ALIGN PerQuery totals{};
    HWY_ALIGN PerQuery factors{};
    std::array<size_t, kBlockQueries> visible{};
    const size_t count = block_.count;
    for (size_t query = 0; query < count; ++query) {
      visible[query] = std::clamp(block_.visible(query), position, position + length) - position;
      Floats top = splat(out_.top_score(query));
      for_each_vector(visible[query], [&](auto v) HWY_ATTR {
        const Floats scores = v.load(&scores_[query * kPageTokens]) * splat(query_scales_[query]);
        top = hn::Max(top, v.pad(scores, top));
      });
      tops[query] = hn::ReduceMax(kF32, top);
    }
    for (size_t query = 0; query < count; ++query) {
      float* scores = &scores_[query * kPageTokens];
      const Floats zero = hn::Zero(kF32);
      Floats total = zero;
      Floats squares = zero;
      for_each_vector(visible[query], [&](auto v) HWY_ATTR {
        const Floats exponent = v.load(scores) * splat(query_scales_[query]) - splat(tops[query]);
        const Floats weights = v.pad(share<Operands>(exponent), zero);
        const Floats scaled = weights * v.load(value_scales_.data());
        hn::Store(scaled, kF32, scores + v.at);
        total += weights;
        squares = hn::MulAdd(scaled, scaled, squares);
      });
      for (size_t at = round_up(visible[query], kLanes); at < round_up(length, kStrip);
           at += kLanes) {
        hn::Store(zero, kF32, scores + at);
      }
      totals[query] = hn::ReduceSum(kF32, total);
      factors[query] = hn::ReduceSum(kF32, squares);
    }
    for_each_vector(count, [&](auto v) HWY_ATTR {
      const Floats top = v.load(tops.data());
      const Floats fade = share<SingleFloats>(v.load(&out_.top_score(0)) - top);
      const Floats factor = Operands::factors(v.load(factors.data()), kWeightNorm);
      v.store(top, &out_.top_score(0));
      v.store(hn::MulAdd(v.load(&out_.weight(0)), fade, v.load(totals.data())), &out_.weight(0));
      hn::Store(fade, kF32, &fades_[v.at]);
      hn::Store(factor, kF32, &factors[v.at]);
      hn::Store(splat(1) / factor, kF32, &weight_scales_[v.at]);
    });
    for (size_t query = 0; query < count; ++query) {
      const auto weights = [&](size_t at) HWY_ATTR {
        return hn::Load(kF32, &scores_[query * kPageTokens + at]);
      };
      pack_row<Operands>(weights, length, splat(factors[query]), &weights_[query * kPageWords]);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void gather(PageReader<Cell> page, size_t length) {
    for (size_t first = 0; first < out_.padded_size; first += kStrip) {
      pack_columns<Operands>(
          [&](size_t i, size_t at) HWY_ATTR { return page.values(first, i, at); }, length,
          [&](size_t i, size_t) HWY_ATTR { return splat(value_factors_[i]); }, strip_.data(),
          [&]() HWY_ATTR { page.prefetch(); });
      float* out = out_.values(0) + first;
      const size_t stride = out_.padded_size;
      multiply_strip<Operands>(
          {weights_.data(), block_.count, kPageWords}, strip_.data(), depth_for<Operands>(length),
          [&](size_t query, size_t at, Floats sums) HWY_ATTR {
            const Floats faded = hn::LoadU(kF32, out + query * stride + at) * splat(fades_[query]);
            hn::StoreU(hn::MulAdd(sums, splat(weight_scales_[query]), faded), kF32,
                       out + query * stride + at);
          });
    }
  }

  using PerQuery = std::array<float, kBlockQueries>;

  const KvCache& cache_;
  const QueryBlock& block_;
  PartialSums out_;
  size_t depth_;
  HWY_ALIGN PerQuery query_scales_;
  HWY_ALIGN PerQuery weight_scales_;
  HWY_ALIGN PerQuery fades_;
  HWY_ALIGN std::array<float, kPageTokens> value_factors_;
  HWY_ALIGN std::array<float, kPageTokens> value_scales_;
  HWY_ALIGN std::array<float, kBlockQueries * kPageTokens> scores_;
  HWY_ALIGN std::array<uint32_t, kBlockQueries * kPageWords> weights_;
  HWY_ALIGN std::array<uint32_t, kBlockQueries * words_for<Operands>(kMaxHeadSize)> queries_;
  HWY_ALIGN std::array<uint32_t, words_for<Operands>(kMaxHeadSize) * kStrip> strip_;
};

template <typename Cell, typename Operands>
void attend_with(const KvCache& cache, const QueryBlock& block, Rows queries, float score_scale,
                 size_t position, PartialSums out) {
  BlockAttention<Cell, Operands>(cache, block, out).run(queries, score_scale, position);
}

void attend(const KvCache& cache, const QueryBlock& block, Rows queries, float score_scale,
            size_t position, PartialSums out) {
  constexpr std::array kByFormat{attend_with<float, SingleFloats>, attend_with<Half, IntegerPairs>,
                                 attend_with<int8_t, SingleFloats>};
  kByFormat[cache.format](cache, block, queries, score_scale, position, out);
}

void merge(PartialSums total, PartialSums next, size_t queries) {
  for (size_t query = 0; query < queries; ++query) {
    const float top = std::max(total.top_score(query), next.top_score(query));
    const float fade = std::exp(total.top_score(query) - top);
    const float fade_next = std::exp(next.top_score(query) - top);
    scale(total.values(query), fade, total.padded_size);
    add_scaled(total.values(query), next.values(query), fade_next, total.padded_size);
    total.weight(query) = total.weight(query) * fade + next.weight(query) * fade_next;
    total.top_score(query) = top;
  }
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(attend);
HWY_EXPORT(merge);

void attend_block(const KvCache& cache, const QueryBlock& block, Rows queries, float scale,
                  size_t position, PartialSums out) {
  HWY_DYNAMIC_DISPATCH(attend)(cache, block, queries, scale, position, out);
}

void merge_sums(PartialSums total, PartialSums next, size_t queries) {
  HWY_DYNAMIC_DISPATCH(merge)(total, next, queries);
}

}  // namespace spillway::cpu
#endif
