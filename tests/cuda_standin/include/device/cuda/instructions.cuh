#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// Takes the place of the file of this name under src/, which says what each function does.
namespace spillway::cuda {

template <typename T>
T* shared_memory() {
  return reinterpret_cast<T*>(standin::place.shared);
}

inline void follow_earlier_kernels() { standin::follow_earlier_kernels(); }
inline void wait_for_earlier_kernels() { standin::follow_earlier_kernels(); }

inline void prefetch_to_l2(const void* start, uint32_t bytes) {
  if (bytes > 0) standin::check_global(start, bytes);
}

inline uint32_t pack_f16(float first, float second) {
  return narrow(first, standin::Half::kF16) | uint32_t{narrow(second, standin::Half::kF16)} << 16;
}

inline uint32_t pack_bf16(float first, float second) {
  return narrow(first, standin::Half::kBf16) | uint32_t{narrow(second, standin::Half::kBf16)} << 16;
}

inline float2 unpack_f16(uint32_t pair) {
  return {widen(pair & 0xFFFF, standin::Half::kF16), widen(pair >> 16, standin::Half::kF16)};
}

inline void mma_f16(float4& sums, const uint4& a, const uint2& b) {
  multiply(sums, a, b, standin::Half::kF16);
}

inline void mma_bf16(float4& sums, const uint4& a, const uint2& b) {
  multiply(sums, a, b, standin::Half::kBf16);
}

inline uint4 load_matrices(const void* row) { return standin::load_matrices(row, false); }
inline uint4 load_matrices_transposed(const void* row) { return standin::load_matrices(row, true); }

inline void copy_async(void* to, const void* from, bool valid) {
  standin::start_copy(to, valid ? from : nullptr);
}

inline void commit_copies() { standin::commit_copies(); }

template <int kPending>
void wait_for_copies() {
  standin::land_copies(kPending);
}

inline int4 mma_int8(const uint4& a, const uint2& b, int start) {
  return standin::multiply_bytes(a, b, start);
}

}  // namespace spillway::cuda
