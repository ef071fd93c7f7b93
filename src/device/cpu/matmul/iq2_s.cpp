#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq2_s.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq2SUnpacker {
  using Format = formats::Iq2S;
  using Unpacked = CodebookGroup<Format, ColumnOrder::kQuartered, 16>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Floats unit = low_f16(load_words(slice.codes, slice.at)[0]) * splat(Format::kUnit);
    const auto low = load_run<8>(slice.codes, slice.at + Format::kEntriesAt);
    const auto signs = load_run<8>(slice.codes, slice.at + Format::kSignsAt);
    const auto tail = load_words(slice.codes, slice.at + Format::kHighBitsAt);
    for (size_t index = 0; index < 8; ++index) {
      const size_t first = index % 4 * 8;
      const Words high = spread_fields<2>(tail[index / 4], first);
      const Words scales = tail[2 + index / 4];
      unpack_iq2<Format>(
          look_up_entries<Format>(low[index], high), signs[index],
          {unit * odd_multiple(scales, first, 15), unit * odd_multiple(scales, first + 4, 15)},
          sink);
    }
  }
};

MatmulKernels iq2_s_kernels() { return make_kernels<Iq2SUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq2_s_kernels);

MatmulKernels kernels_for(formats::Iq2S /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq2_s_kernels)();
}

}  // namespace spillway::cpu
#endif
