#pragma once

#include <cstddef>

// Chooses the instruction sets that kernels are compiled for; include it before Highway. They are
// AVX-512 with and without VBMI, AVX2 and the baseline on x86, and NEON on Arm. The others would
// add little (see instruction_set.h), or have vectors of unknown size, which cannot be kept in
// arrays.
#define HWY_DISABLED_TARGETS                                                                   \
  (HWY_AVX10_2 | HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_SSE4 | HWY_SSSE3 | HWY_ALL_SVE | HWY_RVV | \
   HWY_SCALAR)

namespace spillway::cpu {

// Stored state is laid out in strips of this many values, a whole number of vectors on every
// instruction set, so that its layout is the same on all of them.
inline constexpr size_t kStrip = 32;

}  // namespace spillway::cpu
