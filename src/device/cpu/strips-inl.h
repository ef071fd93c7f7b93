// The products under every kind of attention: a few rows of broadcast words, times a strip of
// kStrip columns. A word is one F32 value, or two 16-bit integers, which multiply twice as fast.
#if defined(SPILLWAY_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_STRIPS_INL_H
#undef SPILLWAY_STRIPS_INL_H
#else
#define SPILLWAY_STRIPS_INL_H
#endif

#include <hwy/contrib/math/fast_math-inl.h>

#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "device/cpu/dot_products-inl.h"
#include "device/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// Integers are scaled by their vector's norm. No sum of products can then pass the product of two
// norms, and none overflows. This one leaves room for rounding.
inline constexpr float kLargestNorm = 32700;

struct IntegerPairs {
  // Of each kStrip values, word i has value i and value i + kWords.
  static constexpr size_t kWords = kStrip / 2;
  using Sum = int32_t;

  // What brings vectors whose squares have these sums to the given norm.
  static HWY_INLINE Floats factors(Floats squares, float norm) {
    return splat(norm) / hn::Sqrt(squares + splat(1e-30F));
  }
  // Takes `value(i)` and its `factor(i)`.
  static HWY_INLINE Words pack(size_t word, const auto& value, const auto& factor) {
    const auto rounded = [&](size_t i) HWY_ATTR {
      return hn::BitCast(kU32, hn::MulAdd(value(i), factor(i), splat(kRounder)));
    };
    return hn::BitwiseIfThenElse(hn::Set(kU32, 0xFFFF), rounded(word),
                                 hn::ShiftLeft<16>(rounded(word + kWords)));
  }
  static HWY_INLINE Vector<Sum> step(Vector<Sum> sum, Words a, Words b) {
    return add_word_pairs<kHasVnni<false>>(sum, a, b);
  }
  static HWY_INLINE Floats to_floats(Vector<Sum> sum) { return hn::ConvertTo(kF32, sum); }
  // Highway's function would turn a NaN into zero.
  static HWY_INLINE Floats exp(Floats x) {
    return hn::MulAdd(x, hn::Zero(kF32), hn::FastExpMinusOrZero(kF32, x));
  }
};

struct SingleFloats {
  static constexpr size_t kWords = kStrip;
  using Sum = float;

  static HWY_INLINE Floats factors(Floats /*squares*/, float /*norm*/) { return splat(1); }
  static HWY_INLINE Words pack(size_t word, const auto& value, const auto& /*factor*/) {
    return hn::BitCast(kU32, value(word));
  }
  static HWY_INLINE Floats step(Floats sum, Words a, Words b) {
    return hn::MulAdd(hn::BitCast(kF32, a), hn::BitCast(kF32, b), sum);
  }
  static HWY_INLINE Floats to_floats(Floats sum) { return sum; }
  static HWY_INLINE Floats exp(Floats x) { return hn::Exp(kF32, x); }
};

template <typename Body>
HWY_INLINE void along_strip(const Body& body) {
  HWY_UNROLL(8)
  for (size_t at = 0; at < kStrip; at += kLanes) body(WholeVector{at});
}

template <typename Operands>
constexpr size_t words_for(size_t values) {
  return ceil_div(values, kStrip) * Operands::kWords;
}

// How many of those words a product must take. Floats stop early, since padding may read as NaN.
template <typename Operands>
constexpr size_t depth_for(size_t values) {
  return Operands::kWords == kStrip ? values : words_for<Operands>(values);
}

// The softmax weight of a score that is `exponent` above the top one. A lower exponent than this
// adds nothing, and its subnormal result would slow the products down.
template <typename Operands>
HWY_INLINE Floats share(Floats exponent) {
  return hn::IfThenZeroElse(hn::Lt(exponent, splat(-60)), Operands::exp(exponent));
}

// Writes words_for(count) words, from `vector_at(i)`, which must give zeros past `count`.
template <typename Operands>
HWY_INLINE void pack_row(const auto& vector_at, size_t count, Floats factor, uint32_t* out) {
  for (size_t first = 0; first < count; first += kStrip) {
    HWY_UNROLL(8)
    for (size_t word = 0; word < Operands::kWords; word += kLanes, out += kLanes) {
      hn::StoreU(Operands::pack(first + word, vector_at, [&](size_t) HWY_ATTR { return factor; }),
                 kU32, out);
    }
  }
}

// The same for each column of a strip, from `value(row, column)` and its `factor(row, column)`. It
// reads whole squares, but what lies past `rows` counts for nothing if the other operand is zero.
template <typename Operands>
HWY_INLINE void pack_columns(const auto& value, size_t rows, const auto& factor, uint32_t* out,
                             const auto& meanwhile) {
  for (size_t first = 0; first < rows; first += kStrip) {
    HWY_UNROLL(2)
    for (size_t word = 0; word < Operands::kWords; ++word, out += kStrip) {
      meanwhile();
      along_strip([&](WholeVector v) HWY_ATTR {
        const auto column = [&](const auto& of) HWY_ATTR {
          return [&](size_t row) HWY_ATTR { return of(first + row, v.at); };
        };
        hn::StoreU(Operands::pack(word, column(value), column(factor)), kU32, out + v.at);
      });
    }
  }
}

// Lane i gets the sum of the squares of the first `width` columns of `value(i, column)`.
HWY_INLINE Floats row_squares(const auto& value, size_t width) {
  std::array<Floats, kLanes> sums;
  HWY_UNROLL(16)
  for (Floats& sum : sums) sum = splat(0);
  for_each_vector(width, [&](auto v) HWY_ATTR {
    HWY_UNROLL(16)
    for (size_t row = 0; row < kLanes; ++row) {
      const Floats values = v.pad(value(row, v.at), splat(0));
      sums[row] = hn::MulAdd(values, values, sums[row]);
    }
  });
  return sum_each(sums);
}

// Packs a query, and returns what its words must be multiplied by.
template <typename Operands>
HWY_INLINE float pack_query(const float* query, size_t size, uint32_t* out) {
  const auto vector_at = [&](size_t at) HWY_ATTR {
    return at + kLanes <= size ? hn::LoadU(kF32, query + at)
                               : hn::LoadN(kF32, query + at, minus(size, at));
  };
  const Floats factor = Operands::factors(splat(sum_of_squares(query, size)), kLargestNorm);
  pack_row<Operands>(vector_at, size, factor, out);
  return 1 / hn::GetLane(factor);
}

struct WordRows {
  const uint32_t* words;
  size_t count;
  size_t row_step;
  size_t depth_step = 1;
};

// Calls `take(row, column, sums)` for each vector of rows times strip, which is [depth, kStrip].
// It takes kRows rows at a time, and leaves the last few to smaller versions of itself.
template <typename Operands, size_t kRows = HWY_REGISTERS / 4>
HWY_INLINE void multiply_strip(const WordRows& rows, const uint32_t* strip, size_t depth,
                               const auto& take, size_t row = 0) {
  for (; row + kRows <= rows.count; row += kRows) {
    for (size_t column = 0; column < kStrip; column += 2 * kLanes) {
      std::array<Vector<typename Operands::Sum>, 2 * kRows> sums;
      HWY_UNROLL(16)
      for (auto& sum : sums) sum = hn::Zero(hn::ScalableTag<typename Operands::Sum>());
      const uint32_t* words = rows.words + row * rows.row_step;
      for (size_t i = 0; i < depth; ++i, words += rows.depth_step) {
        const uint32_t* columns = strip + i * kStrip + column;
        const std::array halves{hn::LoadU(kU32, columns), hn::LoadU(kU32, columns + kLanes)};
        HWY_UNROLL(16)
        for (size_t j = 0; j < 2 * kRows; ++j) {
          sums[j] =
              Operands::step(sums[j], halves[j % 2], splat_word(words + j / 2 * rows.row_step));
        }
      }
      HWY_UNROLL(16)
      for (size_t j = 0; j < 2 * kRows; ++j) {
        take(row + j / 2, column + j % 2 * kLanes, Operands::to_floats(sums[j]));
      }
    }
  }
  if constexpr (kRows > 1) multiply_strip<Operands, kRows / 2>(rows, strip, depth, take, row);
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
