#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// All that kernels need beyond plain C++ and CUDA's built-in functions. The tests replace this
// file, and so run the kernels without a GPU. Everything here works from sm_80 on.
namespace spillway::cuda {

// The block's shared memory, of Grid::shared_bytes.
template <typename T>
__device__ T* shared_memory() {
  extern __shared__ uint4 memory[];
  return reinterpret_cast<T*>(memory);
}

// From sm_90 on, a kernel starts before those ahead of it have ended. Every thread must call this
// to wait for them. Until then it may only read what the host has sent, and only that may ever be
// read with __ldg or through __restrict__, since such loads can be moved ahead of the wait.
__device__ inline void follow_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The wait alone. The next kernel cannot start until this block follows or ends, so it finds the
// earlier kernels' results from its start.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A hint that never changes a result. Older GPUs, whose L2 caches are small, go without.
__device__ inline void prefetch_to_l2([[maybe_unused]] const void* start,
                                      [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  if (bytes < 16) return;
  asm volatile(
      "cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(start) / 16 * 16),
      "r"(bytes / 16 * 16));
#endif
}

// Two 16-bit numbers share a word, the first in its low half. Both round to nearest even.
__device__ inline uint32_t pack_f16(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline uint32_t pack_bf16(float first, float second) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

__device__ inline float2 unpack_f16(uint32_t pair) {
  float2 values;
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(values.x), "=f"(values.y)
      : "r"(pair));
  return values;
}

// A warp adds a[16 x 16] b[16 x 8] to sums[16 x 8]. With g = lane / 4 and t = 2 * (lane % 4):
//   a      pairs at (g, t), (g + 8, t), (g, t + 8), (g + 8, t + 8), each along a row
//   b      pairs at (t, g), (t + 8, g), each down a column
//   sums   (g, t), (g, t + 1), (g + 8, t), (g + 8, t + 1)
__device__ inline void mma_f16(float4& sums, const uint4& a, const uint2& b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

__device__ inline void mma_bf16(float4& sums, const uint4& a, const uint2& b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// A warp loads four 8 x 8 matrices of 16-bit numbers from shared memory. Lane l names row l % 8 of
// matrix l / 8, 16 aligned bytes, and gets from each matrix the pair at (g, t) along a row.
__device__ inline uint4 load_matrices(const void* row) {
  uint4 pairs;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w)
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
  return pairs;
}

// The same, with the pair at (t, g) down a column.
__device__ inline uint4 load_matrices_transposed(const void* row) {
  uint4 pairs;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w)
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
  return pairs;
}

// Starts copying 16 aligned bytes from global to shared memory, or writing zeros if not `valid`.
__device__ inline void copy_async(void* to, const void* from, bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                   static_cast<uint32_t>(__cvta_generic_to_shared(to))),
               "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0)
               : "memory");
}

// Makes a group of the copies that this thread has started.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until no more than its newest kPending groups are under way.
template <int kPending>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// A warp returns start + a[16 x 32] b[32 x 8], of signed bytes. Operands and sums lie as mma_f16's
// do, with four bytes in the place of each pair.
__device__ inline int4 mma_int8(const uint4& a, const uint2& b, int start) {
  int4 sums;
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %10, %10, %10};"
      : "=r"(sums.x), "=r"(sums.y), "=r"(sums.z), "=r"(sums.w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y), "r"(start));
  return sums;
}

}  // namespace spillway::cuda
