#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/iq4_nl.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Iq4NlUnpacker {
  using Format = formats::Iq4Nl;
  using Unpacked = SignedBytes;
  static constexpr size_t kStep = 32;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    alignas(16) static constexpr ByteTable kLevels =
        make_table([](int code) { return formats::Iq4Xs::level(code) + 128; });
    const auto words = load_words(slice.codes, slice.at + Format::kCodesAt);
    Unpacked group;
    group.scale = low_f16(load_words(slice.codes, slice.at)[0]);
    HWY_UNROLL(8)
    for (size_t i = 0; i < 8; ++i) group.codes[i] = look_up_nibbles(kLevels, words[i % 4], i >= 4);
    sink(group);
  }
};

MatmulKernels iq4_nl_kernels() { return make_kernels<Iq4NlUnpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(iq4_nl_kernels);

MatmulKernels kernels_for(formats::Iq4Nl /*format*/) {
  return HWY_DYNAMIC_DISPATCH(iq4_nl_kernels)();
}

}  // namespace spillway::cpu
#endif
