#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq4_xs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq4XsUnpacker {
  using Format = formats::Iq4Xs;
  using Unpacked = ByteGroup<32, ByteCodes{.most = 255, .zero = 128, .scale_width = kWideScale}>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    alignas(16) static constexpr ByteTable kLevels =
        make_table([](int code) { return Format::level(code) + 128; });
    const auto head = load_words(slice.codes, slice.at);
    const Floats unit = low_f16(head[0]);
    Words low_scales = head[1];
    Words high_scales = hn::ShiftRight<12>(head[0]);  // the next pair is in bits 4 and 5
    for (size_t index = 0; index < 8; ++index) {
      const Words multiple = (low_scales & hn::Set(kU32, 15)) | (high_scales & hn::Set(kU32, 0x30));
      low_scales = hn::ShiftRight<4>(low_scales);
      high_scales = hn::ShiftRight<2>(high_scales);
      const auto words = load_words(slice.codes, slice.at + Format::kCodesAt + 16 * index);
      Unpacked group;
      group.scale =
          unit * (hn::ConvertTo(kF32, hn::BitCast(kI32, multiple)) - splat(Format::kScaleZero));
      HWY_UNROLL(8)
      for (size_t i = 0; i < 8; ++i)
        group.codes[i] = look_up_nibbles(kLevels, words[i % 4], i >= 4);
      sink(group);
    }
  }
};

MatmulKernels iq4_xs_kernels() { return make_kernels<Iq4XsUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq4_xs_kernels);

MatmulKernels kernels_for(formats::Iq4Xs /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq4_xs_kernels)();
}

}  // namespace spillway::cpu
#endif
