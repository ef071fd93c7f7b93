#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/matmul/int4.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

struct Int4Unpacker {
  using Format = formats::Int4;
  using Unpacked =
      ByteGroup<32, ByteCodes{.most = 15, .zero = Format::kZero, .order = ColumnOrder::kEvenOdd}>;
  static constexpr size_t kStep = 2 * formats::kSmallestIntegerGroup;

  static HWY_INLINE void unpack(const Slice& slice, const auto& sink) {
    Unpacked group;
    HWY_UNROLL(2)
    for (size_t at = 0; at < kStep / 2; at += 16) {
      if (at == 0 || slice.format.grid.block_cols < kStep) {
        group.scale = slice.grid_scales(2 * at);
      }
      const auto words = load_words(slice.codes, slice.at + at);
      HWY_UNROLL(8)
      for (size_t i = 0; i < 8; ++i) group.codes[i] = nibbles(words[i / 2], i % 2 == 1);
      sink(group);
    }
  }
};

MatmulKernels int4_kernels() { return make_kernels<Int4Unpacker>(); }

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(int4_kernels);

MatmulKernels kernels_for(formats::Int4 /*format*/) { return HWY_DYNAMIC_DISPATCH(int4_kernels)(); }

}  // namespace spillway::cpu
#endif
