// Prefetches a range a little at a time, for a kernel whose own reads the hardware cannot foresee.
#if defined(SPILLWAY_LOOKAHEAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPILLWAY_LOOKAHEAD_INL_H
#undef SPILLWAY_LOOKAHEAD_INL_H
#else
#define SPILLWAY_LOOKAHEAD_INL_H
#endif

#include <cstdint>

#include "device/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace spillway::cpu::HWY_NAMESPACE {

// For __builtin_prefetch.
inline constexpr int kIntoL1 = 3;
inline constexpr int kIntoL2 = 2;

class Lookahead {
 public:
  HWY_INLINE explicit Lookahead(const void* next) : next_(static_cast<const uint8_t*>(next)) {}

  // Covers kBytes more.
  template <size_t kBytes>
  HWY_INLINE void fetch() {
    HWY_UNROLL(32)
    for (size_t line = 0; line < kBytes / kLine; ++line) fetch_line();
    if constexpr (kBytes % kLine != 0) {
      owed_ += kBytes % kLine;
      if (owed_ >= kLine) {
        owed_ -= kLine;
        fetch_line();
      }
    }
  }

 private:
  static constexpr size_t kLine = 64;
  // A line goes first to the L2 cache, which can wait for more of them at once. Asking RAM from the
  // L1 cache halves a Zen 4 core's rate.
  static constexpr size_t kLead = 8192;

  HWY_INLINE void fetch_line() {
    __builtin_prefetch(next_ + kLead, 0, kIntoL2);
    __builtin_prefetch(next_, 0, kIntoL1);
    next_ += kLine;
#if HWY_ARCH_X86_64
    // Prefetches that come in bursts cost a Zen 5 core a sixth of RAM's rate. So each address takes
    // seven cycles to follow the last, while other instructions run.
    asm volatile("imul $1, %0, %0; imul $1, %0, %0" : "+r"(next_) : : "cc");
#endif
  }

  const uint8_t* next_;
  size_t owed_ = 0;
};

}  // namespace spillway::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
