#include "device/cpu/exercise.h"

#include <array>

#include "device/cpu/instruction_set.h"
#include "device/cpu/matmul/kernel.h"
#include "device/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/exercise.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/matmul/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t kRounds = 1 << 18;
constexpr size_t kChains = 12;  // enough to cover an instruction's latency

// The compiler must compute the vector, and then knows nothing of its value.
template <typename V>
HWY_INLINE void make_opaque(V& vector) {
#if HWY_TARGET == HWY_EMU128
  asm volatile("" : "+m"(vector));
#elif HWY_ARCH_X86
  keep_in_register(vector);
#else
  asm volatile("" : "+w"(vector.raw));
#endif
}

template <typename Dot>
uint64_t spin() {
  auto x = hn::Zero(kU32);
  auto weights = typename Dot::Group{}.codes[0];
  std::array<Vector<typename Dot::Partial>, kChains> sums;
  HWY_UNROLL(12)  // fill() would keep them in memory
  for (size_t i = 0; i < kChains; ++i) sums[i] = hn::Zero(hn::ScalableTag<typename Dot::Partial>());
  for (size_t round = 0; round < kRounds; ++round) {
    make_opaque(weights);
    HWY_UNROLL(12)
    for (size_t i = 0; i < kChains; ++i) {
      make_opaque(x);
      sums[i] = Dot::step(sums[i], weights, x);
      make_opaque(sums[i]);
    }
  }
  return 2 * kRounds * kChains * kLanes * Dot::kColumns;
}

template <bool kExtended>
uint64_t spin_with(InputForm::Type type) {
  using Bytes = ByteGroup<32, ByteCodes{.most = 15}>;
  constexpr std::array kByType{spin<FloatDot<16, false>>,
                               spin<DotsFor<Bf16Group<16>>::Fastest<kExtended>>, spin<WordDot>,
                               spin<DotsFor<Bytes>::Fastest<kExtended>>};
  return kByType[type]();
}

uint64_t spin_in(InputForm::Type type, bool extended) {
  return extended ? spin_with<true>(type) : spin_with<false>(type);
}

}  // namespace
}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace spillway::cpu {

HWY_EXPORT(spin_in);

uint64_t exercise(Encoding encoding) {
  const MatmulKernels kernels =
      visit_weight_encoding(encoding, [](auto format) { return kernels_for(format); });
  const bool extended = instruction_set().extended;
  const InputForm form = (extended ? kernels.extended : kernels.plain).form;
  return HWY_DYNAMIC_DISPATCH(spin_in)(form.type, extended);
}

}  // namespace spillway::cpu
#endif
