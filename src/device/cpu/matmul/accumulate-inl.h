// The innermost step of the matrix kernel: groups of weights times a few tokens, all in registers.
#if defined(SPILLWAY_ACCUMULATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_ACCUMULATE_INL_H
#undef SPILLWAY_ACCUMULATE_INL_H
#else
#define SPILLWAY_ACCUMULATE_INL_H
#endif

#include <array>
#include <type_traits>

#include "device/cpu/matmul/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

template <typename Lane, size_t kCount>
using Registers = std::array<Vector<Lane>, kCount>;

template <typename Block, size_t kTokens>
using Blocks = std::array<const Block*, kTokens>;

// The dot products of each token with each group, in that order. The groups start at `column` of
// the blocks.
template <typename Dot, size_t kPanels, size_t kTokens>
HWY_INLINE auto dot(const typename Dot::Group* groups,
                    const Blocks<typename Dot::Block, kTokens>& x, size_t column) {
  using Partial = Dot::Partial;
  using Total = Dot::Total;
  constexpr size_t kWidth = Dot::Group::kWidth;
  constexpr size_t kCount = kTokens * kPanels;
  constexpr bool kWidens = !std::is_same_v<Partial, Total>;
  // Few chains of sums would leave the processor waiting. Integers may be added in any order.
  constexpr size_t kChains =
      kCount <= 2 && std::is_same_v<Partial, int32_t> && Dot::kRun > 4 ? 2 : 1;
  Registers<Total, kCount> totals;
  HWY_UNROLL(16)
  for (size_t i = 0; i < kCount; ++i) {
    if constexpr (Dot::kForm.zero != 0) {
      totals[i] = hn::Set(kI32, x[i / kPanels]->starts[column / kWidth]);
    } else {
      totals[i] = hn::Zero(hn::ScalableTag<Total>());
    }
  }
  HWY_UNROLL(8)
  for (size_t first = 0; first < kWidth / Dot::kColumns; first += Dot::kRun) {
    Registers<Partial, kChains * kCount> sums;
    HWY_UNROLL(16)
    for (auto& sum : sums) sum = hn::Zero(hn::ScalableTag<Partial>());
    if constexpr (!kWidens) {
      HWY_UNROLL(16)
      for (size_t i = 0; i < kCount; ++i) sums[i] = totals[i];
    }
    HWY_UNROLL(16)
    for (size_t v = first; v < first + Dot::kRun; ++v) {
      HWY_UNROLL(16)
      for (size_t i = 0; i < kCount; ++i) {
        const Words values = splat_word(&x[i / kPanels]->values[column + v * Dot::kColumns]);
        auto& sum = sums[v % kChains * kCount + i];
        sum = Dot::step(sum, groups[i % kPanels].codes[v], values);
        // A lone chain of floats cannot be regrouped, and is better off unpacked as it goes.
        if constexpr (kCount > 1 || Dot::kColumns > 1) keep_in_register(sum);
      }
    }
    HWY_UNROLL(16)
    for (size_t i = 0; i < kCount; ++i) {
      if constexpr (kWidens) {
        totals[i] += Dot::widen(sums[i]);
        keep_in_register(totals[i]);
      } else {
        totals[i] = kChains == 1 ? sums[i] : sums[i] + sums[(kChains - 1) * kCount + i];
      }
    }
  }
  return totals;
}

// Adds the products of the groups and the tokens to `sums`. The groups start `column` columns after
// the blocks do, and the blocks at the start of a scale.
template <typename Dot, size_t kPanels, size_t kTokens>
HWY_INLINE void accumulate(const typename Dot::Group* groups,
                           Blocks<typename Dot::Block, kTokens> x, size_t column,
                           Registers<float, kTokens * kPanels>& sums) {
  constexpr size_t kWidth = Dot::Group::kWidth;
  const bool rescales = column % Dot::kForm.scale_width == 0;
  HWY_UNROLL(8)
  for (auto& block : x) block += column / kInputBlock;
  column = kWidth == kInputBlock ? 0 : column % kInputBlock;
  if constexpr (requires { x[0]->rescale; }) {
    if (rescales) {
      HWY_UNROLL(16)
      for (size_t i = 0; i < kTokens * kPanels; ++i) {
        sums[i] *= splat(x[i / kPanels]->rescale);
      }
    }
  }
  const auto totals = dot<Dot, kPanels>(groups, x, column);
  HWY_UNROLL(16)
  for (size_t i = 0; i < kTokens * kPanels; ++i) {
    const auto& group = groups[i % kPanels];
    const auto total = totals[i];
    Floats& sum = sums[i];
    if constexpr (Dot::Group::kHasOffset) {
      sum = hn::MulAdd(group.offset, splat(x[i / kPanels]->sums[column / kWidth]), sum);
    }
    if constexpr (std::is_same_v<typename Dot::Total, int32_t>) {
      sum = hn::MulAdd(hn::ConvertTo(kF32, total), group.scale, sum);
    } else if constexpr (Dot::Group::kHasScale) {
      sum = hn::MulAdd(total, group.scale, sum);
    } else {
      sum += total;
    }
  }
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
