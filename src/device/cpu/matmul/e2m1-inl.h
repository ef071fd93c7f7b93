// The 4-bit floats of NVFP4, FP4 and MXFP4.
#if defined(SPILLWAY_E2M1_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_E2M1_INL_H
#undef SPILLWAY_E2M1_INL_H
#else
#define SPILLWAY_E2M1_INL_H
#endif

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// Doubled and raised by this, every value is a whole number from 0 up.
inline constexpr int kE2m1Zero = formats::Nvfp4::doubled(7);

template <size_t kWidth, ColumnOrder kOrder = ColumnOrder::kPlain>
using E2m1Group =
    ByteGroup<kWidth, ByteCodes{.most = 2 * kE2m1Zero, .zero = kE2m1Zero, .order = kOrder}>;

// From the low or the high nibbles.
HWY_INLINE Words raised_e2m1(Words words, bool high) {
  alignas(16) static constexpr ByteTable kTable =
      make_table([](int code) { return formats::Nvfp4::doubled(code) + kE2m1Zero; });
  return look_up_nibbles(kTable, words, high);
}

// A value will be its code's times `scale` times `factor`.
template <typename G>
HWY_INLINE void scale_e2m1(G& group, Floats scale, float factor = 1) {
  group.scale = scale * splat(factor / 2);
}

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
