#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq1_s.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq1SUnpacker {
  using Format = formats::Iq1S;
  using Unpacked = ByteGroup<32, ByteCodes{.most = 2,
                                           .has_offset = true,
                                           .order = ColumnOrder::kQuartered,
                                           .scale_width = kWideScale}>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Floats unit = low_f16(load_words(slice.codes, slice.at)[0]);
    const auto low = load_run<8>(slice.codes, slice.at + Format::kEntriesAt);
    const auto tail = load_words(slice.codes, slice.at + Format::kHighBitsAt);
    for (size_t index = 0; index < 8; ++index) {
      const Words bits = word_bits(tail[index / 2], index % 2 * 16, 0xFFFF);
      const auto entries = look_up_entries<Format>(low[index], spread_fields<3>(bits, 0));
      Unpacked group;
      HWY_UNROLL(8)
      for (int i = 0; i < 8; ++i) group.codes[i] = byte_bits(entries[i / 4], i % 4 * 2, 3);
      const Floats delta = hn::CopySignToAbs(splat(Format::kDelta), low_bf16(bits));
      group.scale = unit * odd_multiple(bits, 12, 7);
      group.offset = group.scale * (delta - splat(Format::kZero));
      sink(group);
    }
  }
};

MatmulKernels iq1_s_kernels() { return make_kernels<Iq1SUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq1_s_kernels);

MatmulKernels kernels_for(formats::Iq1S /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq1_s_kernels)();
}

}  // namespace spillway::cpu
#endif
