#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/fp8.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Fp8Unpacker {
  using Format = formats::Fp8;
  using Unpacked = Group<FloatDot, 16>;
  // A scale covers this many columns, or the whole row.
  static constexpr size_t kStep = 128;

  static HWY_INLINE Floats scales(const Slice& slice) {
    const size_t cell = slice.grid.block_cols == kStep ? slice.column / kStep : 0;
    if (slice.grid.encoding == Encoding::kF32) {
      return hn::BitCast(kF32, load_words(slice.scales, 4 * cell)[0]);
    }
    const Words words = load_words(slice.scales, 2 * cell)[0];
    return slice.grid.encoding == Encoding::kBf16 ? low_bf16(words) : low_f16(words);
  }

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    Unpacked group;
    group.scale = scales(slice) * splat(Format::kOverHalf);
    for (size_t at = 0; at < kStep; at += 16) {
      const auto words = load_words(slice.codes, slice.at + at);
      HWY_UNROLL(4)
      for (size_t i = 0; i < 4; ++i) {
        const auto values = all_fp8(words[i]);
        HWY_UNROLL(4)
        for (size_t j = 0; j < 4; ++j) group.codes[4 * i + j] = values[j];
      }
      sink(group);
    }
  }
};

MatmulKernel fp8_kernel() { return make_kernel<Fp8Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(fp8_kernel);

MatmulKernel kernel_for(formats::Fp8 /*format*/) { return HWY_DYNAMIC_DISPATCH(fp8_kernel)(); }

}  // namespace spillway::cpu
#endif
