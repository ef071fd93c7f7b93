#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q2_k.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q2KUnpacker {
  using Format = formats::Q2K;
  using Unpacked =
      ByteGroup<16, ByteCodes{.most = 3, .has_offset = true, .scale_width = kWideScale}>;
  static constexpr size_t kStep = 256;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const Words units = load_words(slice.codes, slice.at + Format::kUnitsAt)[0];
    const Floats scale_unit = low_f16(units);
    const Floats offset_unit = hn::Neg(low_f16(hn::ShiftRight<16>(units)));
    const auto multiples = load_words(slice.codes, slice.at);
    for (size_t half = 0; half < 2; ++half) {
      const auto words = load_run<8>(slice.codes, slice.at + Format::kCodesAt + 32 * half);
      HWY_UNROLL(8)
      for (size_t index = 0; index < 8; ++index) {
        const int shift = static_cast<int>(index / 2 * 2);
        Unpacked group;
        HWY_UNROLL(4)
        for (size_t i = 0; i < 4; ++i)
          group.codes[i] = byte_bits(words[index % 2 * 4 + i], shift, 3);
        const Words four = multiples[2 * half + index / 4];
        group.scale = scale_unit * signed_byte(nibbles(four, false), index % 4);
        group.offset = offset_unit * signed_byte(nibbles(four, true), index % 4);
        sink(group);
      }
    }
  }
};

MatmulKernels q2_k_kernels() { return make_kernels<Q2KUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q2_k_kernels);

MatmulKernels kernels_for(formats::Q2K /*format*/) { return HWY_DYNAMIC_DISPATCH(q2_k_kernels)(); }

}  // namespace spillway::cpu
#endif
