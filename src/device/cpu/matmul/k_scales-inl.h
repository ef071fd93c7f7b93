// The 16 bytes that open a block of Q4_K and of Q5_K; formats/q4_k.h has the layout.
#if defined(SPILLWAY_K_SCALES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_K_SCALES_INL_H
#undef SPILLWAY_K_SCALES_INL_H
#else
#define SPILLWAY_K_SCALES_INL_H
#endif

#include <array>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

class KScales {
 public:
  HWY_INLINE explicit KScales(const Slice& slice) {
    const auto [halves, scales, minimums, rest] = load_words(slice.codes, slice.at);
    scale_unit_ = low_f16(halves);
    offset_unit_ = hn::Neg(low_f16(hn::ShiftRight<16>(halves)));
    scales_ = {byte_bits(scales, 0, 63), nibbles(rest, false) | byte_bits(scales, 2, 0x30)};
    minimums_ = {byte_bits(minimums, 0, 63), nibbles(rest, true) | byte_bits(minimums, 2, 0x30)};
  }

  template <typename G>
  HWY_INLINE void apply(G& group, size_t index) const {
    group.scale = scale_unit_ * signed_byte(scales_[index / 4], index % 4);
    group.offset = offset_unit_ * signed_byte(minimums_[index / 4], index % 4);
  }

 private:
  Floats scale_unit_;
  Floats offset_unit_;
  std::array<Words, 2> scales_;  // a byte for each group
  std::array<Words, 2> minimums_;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
