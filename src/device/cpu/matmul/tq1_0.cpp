#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/tq1_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Tq10Unpacker {
  using Format = formats::Tq10;
  using Unpacked = ByteGroup<32, ByteCodes{.most = 2, .zero = 1}>;
  static constexpr size_t kStep = 256;

  // Returns each byte's leading digit, which is the third of 256 that it lies in, and shifts the
  // next one up.
  static HWY_INLINE Words take_digits(Words& words) {
    const auto bytes = hn::BitCast(kU8, words);
    const auto exceeds = [&](uint8_t limit) HWY_ATTR {
      return hn::Min(hn::SaturatedSub(bytes, hn::Set(kU8, limit)), hn::Set(kU8, 1));
    };
    words = hn::BitCast(kU32, bytes + bytes + bytes);
    return hn::BitCast(kU32, exceeds(85) + exceeds(170));
  }

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    auto words = load_run<16>(slice.codes, slice.at);
    Unpacked group;
    group.scale = low_f16(words[Format::kScaleAt / 4]);
    HWY_UNROLL(8)
    for (size_t first = 0; first < kStep; first += Unpacked::kWidth) {
      HWY_UNROLL(8)
      for (size_t i = 0; i < 8; ++i) {
        group.codes[i] = take_digits(words[Format::place_of(first + 4 * i).byte / 4]);
      }
      sink(group);
    }
  }
};

MatmulKernels tq1_0_kernels() { return make_kernels<Tq10Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(tq1_0_kernels);

MatmulKernels kernels_for(formats::Tq10 /*format*/) {
  return HWY_DYNAMIC_DISPATCH(tq1_0_kernels)();
}

}  // namespace spillway::cpu
#endif
