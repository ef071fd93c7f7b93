#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/q1_0.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/signed_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Q10Unpacker {
  using Format = formats::Q10;
  using Unpacked = SignedBytes;
  static constexpr size_t kStep = 128;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    alignas(16) static constexpr ByteTable kSigns =
        make_table([](int bits) { return bits % 2 * 2 - 1; });
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at)[0]);
    for (const Words bits : load_words(slice.codes, slice.at + Format::kCodesAt)) {
      HWY_UNROLL(8)
      for (size_t i = 0; i < 8; ++i) {
        fill(group, i, look_up(kSigns, nibbles(spread_fields<1>(bits, 4 * i), false)));
      }
      sink(group);
    }
  }
};

MatmulKernel q1_0_kernel() { return make_kernel<Q10Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(q1_0_kernel);

MatmulKernel kernel_for(formats::Q10 /*format*/) { return HWY_DYNAMIC_DISPATCH(q1_0_kernel)(); }

}  // namespace spillway::cpu
#endif
