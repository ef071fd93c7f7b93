#include "device/cpu/block_maxima.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/block_maxima.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE float block_maximum(const float* values) {
  auto highest = hn::Set(kF32, -kInfinity);
  auto has_nan = hn::MaskFalse(kF32);
  HWY_UNROLL(16)
  for (size_t i = 0; i < kMaximumBlock; i += 2 * kLanes) {
    const auto first = hn::LoadU(kF32, values + i);
    const auto second = hn::LoadU(kF32, values + i + kLanes);
    highest = hn::Max(highest, hn::Max(first, second));
    has_nan = hn::Or(has_nan, hn::IsEitherNaN(first, second));
  }
  return hn::AllFalse(kF32, has_nan) ? hn::ReduceMax(kF32, highest) : kInfinity;
}

void find_maxima(std::span<const float> values, std::span<float> maxima) {
  const size_t whole = values.size() / kMaximumBlock;
  for (size_t i = 0; i < whole; ++i) maxima[i] = block_maximum(&values[i * kMaximumBlock]);
  if (whole == maxima.size()) return;
  std::array<float, kMaximumBlock> padded;
  padded.fill(-kInfinity);
  std::ranges::copy(values.subspan(whole * kMaximumBlock), padded.begin());
  maxima.back() = block_maximum(padded.data());
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(find_maxima);

void find_block_maxima(std::span<const float> values, std::span<float> maxima) {
  require(maxima.size() == ceil_div(values.size(), kMaximumBlock), "each block has a maximum");
  HWY_DYNAMIC_DISPATCH(find_maxima)(values, maxima);
}

size_t argmax(std::span<const float> values) {
  std::vector<float> maxima(ceil_div(values.size(), kMaximumBlock));
  find_block_maxima(values, maxima);
  const size_t first = kMaximumBlock * (std::ranges::max_element(maxima) - maxima.begin());
  const std::span block = values.subspan(first, std::min(kMaximumBlock, values.size() - first));
  return first + (std::ranges::max_element(block) - block.begin());
}

}  // namespace spillway::cpu
#endif
