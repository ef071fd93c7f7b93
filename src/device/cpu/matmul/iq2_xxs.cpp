#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq2_xxs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq2XxsUnpacker {
  using Format = formats::Iq2Xxs;
  using Unpacked = SignedLevels<Format>::Unpacked;
  static constexpr size_t kStep = 256;

  // The levels of two neighbouring columns in the low nibble, and of the fourth after each in the
  // high one.
  template <int kFirst>
  alignas(16) static constexpr Codebook kLevels = make_codebook([](int entry) {
    const int levels = Format::kCodebook[entry] >> 2 * kFirst;
    return (levels & 0x0F) | (levels >> 4 & 0xF0);
  });

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Floats unit = low_f16(load_words(slice.codes, slice.at)[0]) * splat(Format::kUnit);
    const auto words = load_run<16>(slice.codes, slice.at + Format::kGroupsAt);
    for (size_t index = 0; index < 8; ++index) {
      SignedLevels<Format> values(words[2 * index + 1], unit);
      const Words first = look_up(kLevels<0>.data(), words[2 * index]);
      const Words second = look_up(kLevels<2>.data(), words[2 * index]);
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i)
        values.set(i, hn::ShiftRightSame(i < 2 ? first : second, i % 2 * 2));
      sink(values.group());
    }
  }
};

MatmulKernels iq2_xxs_kernels() { return make_kernels<Iq2XxsUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq2_xxs_kernels);

MatmulKernels kernels_for(formats::Iq2Xxs /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq2_xxs_kernels)();
}

}  // namespace spillway::cpu
#endif
