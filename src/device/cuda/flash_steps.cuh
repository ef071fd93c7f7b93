#pragma once

#include <array>
#include <cmath>

#include "device/cuda/instructions.cuh"
#include "device/cuda/splits.cuh"
#include "device/cuda/warp.cuh"

// What a warp does with a tile of keys on tensor cores. A tiling T has a Row of F16 pairs in shared
// memory, and Sums for a warp's kWarpColumns.
namespace spillway::cuda {

inline constexpr unsigned kWarpQueries = 16;
// Weights go up to 2 ^ this, so that in F16 the many small ones of a long context do not vanish.
inline constexpr float kHeadroom = 7;

using Scores = std::array<float4, kTileKeys / 8>;

// The part of the scores that comes from 16 columns.
template <typename T>
__device__ void add_scores(Scores& scores, const uint4& queries, const typename T::Row* keys,
                           unsigned first_column) {
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (unsigned key = 0; key < kTileKeys; key += 16) {
    const uint4 b =
        load_matrices(&keys[key + lane / 16 * 8 + lane % 8][first_column / 2 + lane / 8 % 2 * 4]);
    mma_f16(scores[key / 8], queries, {b.x, b.y});
    mma_f16(scores[key / 8 + 1], queries, {b.z, b.w});
  }
}

// Turns one query's scores, in the members kEven and kOdd, into weights. Its keys from `end` on get
// none. Returns the factor for its sums so far. Each of its four lanes keeps its own total.
template <float float4::* kEven, float float4::* kOdd>
__device__ float weigh(Scores& scores, float scale, unsigned first, unsigned end,
                       Softmax& softmax) {
  float peak = -INFINITY;
#pragma unroll
  for (unsigned i = 0; i < kTileKeys / 8; ++i) {
    const unsigned key = first + 8 * i + threadIdx.x % 4 * 2;
    scores[i].*kEven = key < end ? scores[i].*kEven * scale : -INFINITY;
    scores[i].*kOdd = key + 1 < end ? scores[i].*kOdd * scale : -INFINITY;
    peak = fmaxf(peak, fmaxf(scores[i].*kEven, scores[i].*kOdd));
  }
  const float factor = softmax.raise_to(warp_max<4>(peak) - kHeadroom);
#pragma unroll
  for (float4& four : scores) {
    four.*kEven = exp2f(four.*kEven - softmax.level);
    four.*kOdd = exp2f(four.*kOdd - softmax.level);
    softmax.total += four.*kEven + four.*kOdd;
  }
  return factor;
}

template <typename T>
__device__ void rescale(typename T::Sums& sums, float upper, float lower) {
  // After the first few tiles, a level seldom rises.
  if (upper == 1 && lower == 1) return;
#pragma unroll
  for (float4& four : sums) four = {four.x * upper, four.y * upper, four.z * lower, four.w * lower};
}

template <typename T>
__device__ void add_values(typename T::Sums& sums, const Scores& weights,
                           const typename T::Row* values, unsigned first_column) {
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (unsigned key = 0; key < kTileKeys; key += 16) {
    const float4 left = weights[key / 8];
    const float4 right = weights[key / 8 + 1];
    const uint4 a{pack_f16(left.x, left.y), pack_f16(left.z, left.w), pack_f16(right.x, right.y),
                  pack_f16(right.z, right.w)};
    const uint32_t* row = &values[key + lane % 16][first_column / 2 + lane / 16 * 4];
#pragma unroll
    for (unsigned column = 0; column < T::kWarpColumns; column += 16) {
      const uint4 b = load_matrices_transposed(row + column / 2);
      mma_f16(sums[column / 8], a, {b.x, b.y});
      mma_f16(sums[column / 8 + 1], a, {b.z, b.w});
    }
  }
}

// One query's, of which this lane has two columns in every eight from `column` on.
template <typename T, float float4::* kEven, float float4::* kOdd>
__device__ void store_sums(const typename T::Sums& sums, Splits::Destination to, unsigned column,
                           unsigned size) {
#pragma unroll
  for (unsigned i = 0; i < T::kWarpColumns / 8; ++i) {
    store_pair(to.values, column + 8 * i, size,
               {sums[i].*kEven * to.factor, sums[i].*kOdd * to.factor});
  }
}

}  // namespace spillway::cuda
