#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq2_xs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq2XsUnpacker {
  using Format = formats::Iq2Xs;
  using Unpacked = CodebookGroup<Format, ColumnOrder::kQuartered, 16>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Floats unit = low_f16(load_words(slice.codes, slice.at)[0]) * splat(Format::kUnit);
    const auto words = load_run<16>(slice.codes, slice.at + Format::kEntriesAt);
    const auto tail = load_words(slice.codes, slice.at + Format::kGroupScalesAt);
    for (size_t index = 0; index < 8; ++index) {
      // From entries 0 1 and 2 3, by way of 0 2 and 1 3.
      const auto [even, odd] = exchange<16>(words[2 * index], words[2 * index + 1], 0xFFFF);
      const auto [low, high] = exchange<8>(even, odd, 0x00FF00FF);
      const size_t first = index % 4 * 8;
      const Words scales = tail[index / 4];
      unpack_iq2<Format>(
          look_up_entries<Format>(low, high), with_parity(hn::ShiftRight<1>(high)),
          {unit * odd_multiple(scales, first, 15), unit * odd_multiple(scales, first + 4, 15)},
          sink);
    }
  }
};

MatmulKernels iq2_xs_kernels() { return make_kernels<Iq2XsUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq2_xs_kernels);

MatmulKernels kernels_for(formats::Iq2Xs /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq2_xs_kernels)();
}

}  // namespace spillway::cpu
#endif
