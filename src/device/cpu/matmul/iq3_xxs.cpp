#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq3_xxs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq3XxsUnpacker {
  using Format = formats::Iq3Xxs;
  using Unpacked = SignedLevels<Format>::Unpacked;
  static constexpr size_t kStep = 256;

  // The levels of two neighbouring columns.
  template <int kFirst>
  alignas(16) static constexpr Codebook kLevels = make_codebook([](int entry) {
    return Format::kCodebook[entry] >> 4 * kFirst;
  });

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Floats unit = low_f16(load_words(slice.codes, slice.at)[0]) * splat(Format::kUnit);
    const auto entries = load_run<16>(slice.codes, slice.at + Format::kEntriesAt);
    const auto words = load_run<8>(slice.codes, slice.at + Format::kWordsAt);
    for (size_t index = 0; index < 8; ++index) {
      // From entries 0 1 2 3 and 4 5 6 7, by way of 0 1 4 5 and 2 3 6 7.
      const auto [low, high] = exchange<16>(entries[2 * index], entries[2 * index + 1], 0xFFFF);
      const auto [even, odd] = exchange<8>(low, high, 0x00FF00FF);
      SignedLevels<Format> values(words[index], unit);
      HWY_UNROLL(2)
      for (int first = 0; first < 4; first += 2) {
        const ByteTable* rows = (first == 0 ? kLevels<0> : kLevels<2>).data();
        const auto levels = exchange<4>(look_up(rows, even), look_up(rows, odd), 0x0F0F0F0F);
        values.set(first, levels[0]);
        values.set(first + 1, levels[1]);
      }
      sink(values.group());
    }
  }
};

MatmulKernels iq3_xxs_kernels() { return make_kernels<Iq3XxsUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq3_xxs_kernels);

MatmulKernels kernels_for(formats::Iq3Xxs /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq3_xxs_kernels)();
}

}  // namespace spillway::cpu
#endif
