#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/int8.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Int8Unpacker {
  using Format = formats::Int8;
  using Unpacked = SignedBytes;
  // A scale covers the whole row.
  static constexpr size_t kStep = 64;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    Unpacked group;
    group.scale = slice.grid_scales();
    for (size_t at = 0; at < kStep; at += 32) {
      const auto words = load_run<8>(slice.codes, slice.at + at);
      HWY_UNROLL(8)
      for (size_t i = 0; i < 8; ++i) group.codes[i] = flip_signs(words[i]);
      sink(group);
    }
  }
};

MatmulKernels int8_kernels() { return make_kernels<Int8Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(int8_kernels);

MatmulKernels kernels_for(formats::Int8 /*format*/) { return HWY_DYNAMIC_DISPATCH(int8_kernels)(); }

}  // namespace spillway::cpu
#endif
