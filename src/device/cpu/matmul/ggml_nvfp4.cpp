#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/ggml_nvfp4.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/e2m1-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct GgmlNvfp4Unpacker {
  using Format = formats::GgmlNvfp4;
  using Unpacked = E2m1Group<16>;
  static constexpr size_t kStep = 64;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    const auto stored = hn::BitCast(kU8, load_words(slice.codes, slice.at)[0]);
    const auto numbers = hn::IfThenZeroElse(stored == hn::Set(kU8, Format::kNanScale), stored);
    const auto scales = all_fp8(byte_bits(hn::BitCast(kU32, numbers), 0, 0x7F));
    const auto words = load_run<8>(slice.codes, slice.at + Format::kCodesAt);
    HWY_UNROLL(4)
    for (size_t index = 0; index < 4; ++index) {
      Unpacked group;
      HWY_UNROLL(4)
      for (size_t i = 0; i < 4; ++i) group.codes[i] = raised_e2m1(words[2 * index + i % 2], i >= 2);
      scale_e2m1(group, scales[index], formats::Fp8::kOverHalf);
      sink(group);
    }
  }
};

MatmulKernels ggml_nvfp4_kernels() { return make_kernels<GgmlNvfp4Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(ggml_nvfp4_kernels);

MatmulKernels kernels_for(formats::GgmlNvfp4 /*format*/) {
  return HWY_DYNAMIC_DISPATCH(ggml_nvfp4_kernels)();
}

}  // namespace spillway::cpu
#endif
