#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/nvfp4.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Nvfp4Unpacker {
  using Format = formats::Nvfp4;
  // Doubled and raised by this, every value is a whole number from 0 up.
  static constexpr int kZero = 12;
  using Unpacked = Group<ByteDot<2 * kZero, InputForm::kEvenOddBytes>, 16>;
  static constexpr size_t kStep = 64;

  static HWY_INLINE Words raised(Words codes) {
    alignas(16) static constexpr std::array<uint8_t, 16> kTable = [] {
      std::array<uint8_t, 16> table{};
      for (int code = 0; code < 16; ++code) table[code] = Format::doubled(code) + kZero;
      return table;
    }();
    const auto table = hn::LoadDup128(kU8, kTable.data());
    return hn::BitCast(kU32, hn::TableLookupBytes(table, hn::BitCast(kU8, codes)));
  }

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto scales = all_fp8(load_words(slice.scales, slice.column / 16)[0]);
    const auto words = load_run<8>(slice.codes, slice.at);
    HWY_UNROLL(4)
    for (size_t block = 0; block < 4; ++block) {
      Unpacked group;
      HWY_UNROLL(4)
      for (size_t i = 0; i < 4; ++i) {
        group.codes[i] = raised(nibbles(words[2 * block + i / 2], i % 2 == 1));
      }
      group.scale = scales[block] * splat(formats::Fp8::kOverHalf / 2);
      group.offset = group.scale * splat(-kZero);
      sink(group);
    }
  }
};

MatmulKernel nvfp4_kernel() { return make_kernel<Nvfp4Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(nvfp4_kernel);

MatmulKernel kernel_for(formats::Nvfp4 /*format*/) { return HWY_DYNAMIC_DISPATCH(nvfp4_kernel)(); }

}  // namespace spillway::cpu
#endif
