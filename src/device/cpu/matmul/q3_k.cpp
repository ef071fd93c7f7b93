#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q3_k.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q3KUnpacker {
  using Format = formats::Q3K;
  using Unpacked =
      ByteGroup<16, ByteCodes{.most = 7, .zero = Format::kZero, .scale_width = kWideScale}>;
  static constexpr size_t kStep = 256;

  // The signed scales of groups 4 * i and up, a byte for each.
  static HWY_INLINE Words scales(const std::array<Words, 4>& tail, int i) {
    const Words raised = nibbles(tail[i % 2], i >= 2) | byte_bits(tail[2], 2 * i - 4, 0x30);
    return hn::BitCast(kU32, hn::BitCast(kI8, raised) - hn::Set(kI8, Format::kScaleZero));
  }

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto tail = load_words(slice.codes, slice.at + Format::kGroupScalesAt);
    const Floats unit = low_f16(tail[3]);
    const std::array multiples{scales(tail, 0), scales(tail, 1), scales(tail, 2), scales(tail, 3)};
    auto high = load_run<8>(slice.codes, slice.at);
    for (size_t half = 0; half < 2; ++half) {
      const auto low = load_run<8>(slice.codes, slice.at + Format::kCodesAt + 32 * half);
      HWY_UNROLL(8)
      for (size_t index = 0; index < 8; ++index) {
        const int quarter = static_cast<int>(index / 2);
        Unpacked group;
        HWY_UNROLL(4)
        for (size_t i = 0; i < 4; ++i) {
          const size_t word = index % 2 * 4 + i;
          group.codes[i] =
              byte_bits(low[word], 2 * quarter, 3) | byte_bits(high[word], quarter - 2, 4);
        }
        group.scale = unit * signed_byte(multiples[2 * half + index / 4], index % 4);
        sink(group);
      }
      HWY_UNROLL(8)
      for (Words& bits : high) bits = hn::ShiftRight<4>(bits);
    }
  }
};

MatmulKernels q3_k_kernels() { return make_kernels<Q3KUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q3_k_kernels);

MatmulKernels kernels_for(formats::Q3K /*format*/) { return HWY_DYNAMIC_DISPATCH(q3_k_kernels)(); }

}  // namespace spillway::cpu
#endif
