#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq4_nl.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/signed_bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq4NlUnpacker {
  using Format = formats::Iq4Nl;
  using Unpacked = SignedBytes;
  static constexpr size_t kStep = 32;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    alignas(16) static constexpr ByteTable kLevels = make_table(formats::Iq4Xs::level);
    const auto words = load_words(slice.codes, slice.at + Format::kCodesAt);
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at)[0]);
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) fill(group, i, look_up(kLevels, nibbles(words[i % 4], i >= 4)));
    sink(group);
  }
};

MatmulKernel iq4_nl_kernel() { return make_kernel<Iq4NlUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq4_nl_kernel);

MatmulKernel kernel_for(formats::Iq4Nl /*format*/) { return HWY_DYNAMIC_DISPATCH(iq4_nl_kernel)(); }

}  // namespace spillway::cpu
#endif
