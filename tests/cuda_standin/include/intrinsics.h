#pragma once

#include <vector_types.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "cuda_standin/grid.h"
#include "cuda_standin/warp.h"

// What nvcc gives every kernel. There is no __shared__: kernels use shared_memory().
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

inline constexpr const uint3& threadIdx = spillway::standin::place.thread;
inline constexpr const uint3& blockIdx = spillway::standin::place.block;
inline constexpr const dim3& blockDim = spillway::standin::place.threads;
inline constexpr const dim3& gridDim = spillway::standin::place.blocks;

inline void __syncthreads(int line = __builtin_LINE()) { spillway::standin::meet_block(line); }
inline void __syncwarp(unsigned mask = ~0U) { spillway::standin::sync_warp(mask); }

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return spillway::standin::ballot(mask, vote);
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
inline bool __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }

template <typename T>
  requires std::is_arithmetic_v<T>
T __shfl_sync(unsigned mask, T value, unsigned source, unsigned width = 32) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  const unsigned first = spillway::standin::place.lane & ~(width - 1);
  bits = spillway::standin::shuffle(mask, bits, first + (source & (width - 1)));
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned gap, unsigned width = 32) {
  const unsigned lane = spillway::standin::place.lane;
  return __shfl_sync(mask, value, lane % width >= gap ? lane - gap : lane, width);
}

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned gap, unsigned width = 32) {
  const unsigned lane = spillway::standin::place.lane;
  return __shfl_sync(mask, value, lane % width + gap < width ? lane + gap : lane, width);
}

// A lane can reach earlier runs of `width` lanes, but not later ones.
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, unsigned flips, unsigned width = 32) {
  const unsigned lane = spillway::standin::place.lane;
  return __shfl_sync(mask, value, (lane ^ flips) <= (lane | (width - 1)) ? lane ^ flips : lane);
}

template <typename T>
T __ldg(const T* address) {
  spillway::standin::check_global(address, sizeof(T));
  return *address;
}

template <typename T>
T __ldca(const T* address) {
  return __ldg(address);
}

template <typename T>
T __ldcs(const T* address) {
  return __ldg(address);
}

template <typename T>
T __ldcg(const T* address) {
  return __ldg(address);
}

inline void __threadfence() {}
inline void __threadfence_system() {}

// A fiber runs undisturbed until it waits.
inline unsigned atomicAdd(unsigned* address, unsigned value) {
  return std::exchange(*address, *address + value);
}

inline unsigned atomicInc(unsigned* address, unsigned last) {
  return std::exchange(*address, *address >= last ? 0 : *address + 1);
}

// These take the whole warp.
inline unsigned __reduce_max_sync(unsigned mask, unsigned value) {
  for (unsigned gap = 1; gap < 32; gap *= 2) {
    value = std::max(value, __shfl_xor_sync(mask, value, gap));
  }
  return value;
}

inline unsigned __reduce_add_sync(unsigned mask, unsigned value) {
  for (unsigned gap = 1; gap < 32; gap *= 2) value += __shfl_xor_sync(mask, value, gap);
  return value;
}

inline unsigned __reduce_min_sync(unsigned mask, unsigned value) {
  return ~__reduce_max_sync(mask, ~value);
}

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline int __float_as_int(float value) { return std::bit_cast<int>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }

// Unlike the instruction prmt, it reads only three bits of each selector.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (unsigned i = 0; i < 4; ++i) result |= (bytes >> (selectors >> 4 * i & 7) * 8 & 255) << 8 * i;
  return result;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) << shift % 32 >> 32;
}

template <typename A, typename B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
auto min(A a, B b) {
  using Result = decltype(a + b);
  if constexpr (std::is_floating_point_v<Result>) return std::fmin(Result(a), Result(b));
  return Result(a) < Result(b) ? Result(a) : Result(b);
}

template <typename A, typename B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
auto max(A a, B b) {
  using Result = decltype(a + b);
  if constexpr (std::is_floating_point_v<Result>) return std::fmax(Result(a), Result(b));
  return Result(a) > Result(b) ? Result(a) : Result(b);
}

// Macros, because the C library declares these names for itself. A GPU's __expf is a power of two
// of the rounded product, which loses accuracy as x grows.
#define __expf(x) exp2f((x) * 0x1.715476p0F)
#define __logf(x) logf(x)
#define rsqrtf(x) (1 / sqrtf(x))

// The reciprocal of a huge divisor is flushed to zero.
inline float __fdividef(float x, float y) { return x * (std::abs(y) > 0x1p126F ? 0 : 1 / y); }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fadd_rn(float x, float y) { return x + y; }

inline void sincospif(float half_turns, float* sine, float* cosine) {
  *sine = static_cast<float>(std::sin(half_turns * M_PI));
  *cosine = static_cast<float>(std::cos(half_turns * M_PI));
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
