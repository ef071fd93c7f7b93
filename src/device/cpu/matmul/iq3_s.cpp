#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq3_s.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq3SUnpacker {
  using Format = formats::Iq3S;
  using Unpacked = CodebookGroup<Format, ColumnOrder::kEvenOdd, 32>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Floats unit = low_f16(load_words(slice.codes, slice.at)[0]);
    const auto low = load_run<16>(slice.codes, slice.at + Format::kEntriesAt);
    const auto high = load_words(slice.codes, slice.at + Format::kHighBitsAt);
    const auto signs = load_run<8>(slice.codes, slice.at + Format::kSignsAt);
    const Words scales = load_words(slice.codes, slice.at + Format::kGroupScalesAt)[0];
    for (size_t index = 0; index < 8; ++index) {
      Unpacked group;
      HWY_UNROLL(2)
      for (size_t half = 0; half < 2; ++half) {
        const auto entries = look_up_entries<Format>(
            low[2 * index + half], spread_fields<1>(high[index / 4], index % 4 * 8 + 4 * half));
        HWY_UNROLL(2)
        for (size_t i = 0; i < 2; ++i) {
          const size_t eight = 2 * half + i;
          const Words negative = spread_fields<2>(signs[index], 8 * eight);
          group.codes[2 * eight] = raised_levels<Format>(with_signs(entries[i], negative, 0));
          group.codes[2 * eight + 1] =
              raised_levels<Format>(with_signs(hn::ShiftRight<4>(entries[i]), negative, 1));
        }
      }
      group.scale = unit * odd_multiple(scales, 4 * index, 15);
      sink(group);
    }
  }
};

MatmulKernels iq3_s_kernels() { return make_kernels<Iq3SUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq3_s_kernels);

MatmulKernels kernels_for(formats::Iq3S /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq3_s_kernels)();
}

}  // namespace spillway::cpu
#endif
