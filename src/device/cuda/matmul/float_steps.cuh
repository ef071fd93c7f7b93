#pragma once

#include <array>

#include "device/cuda/activations.cuh"
#include "device/cuda/matmul/decoders.cuh"
#include "device/cuda/matmul/teams.cuh"
#include "device/cuda/warp.cuh"

// What a block does with its share of a product in F32. One kernel has the code for all encodings,
// so that a layer's matrices share a launch however they are stored.
namespace spillway::cuda::floats {

// By token and row.
template <size_t kTokens>
using Sums = std::array<float, kTokens * kTeamRows>;

// The part of a task that falls to one block.
struct Share {
  uint32_t first_pair;
  uint32_t first_row;  // of its group
  uint32_t team_bits;
  uint32_t chunk_values;

  __device__ uint32_t team() const { return 1U << team_bits; }
  __device__ uint32_t pairs() const { return blockDim.x * kTeamPairs >> team_bits; }
};

// Opens a block's shared memory. A chunk of the inputs follows.
template <unsigned kTokens>
struct alignas(16) Block {
  static constexpr unsigned kLanes = smallest_team(kTokens);

  std::array<Sums<kTokens>, Teams::kMostThreads / kLanes> sums;
  std::array<float, 2> factors;  // by side
  // These would crowd the registers.
  std::array<const float*, kTokens> rows;  // of the inputs
  std::array<float*, kTokens> outs;        // null for a token past the last
  Share share;

  __device__ float4* inputs() { return reinterpret_cast<float4*>(this + 1); }
};

__device__ inline float4 load_quad(const float* row, uint32_t at, uint32_t width) {
  const auto value = [&](uint32_t i) { return i < width ? __ldca(row + i) : 0.0F; };
  return {value(at), value(at + 1), value(at + 2), value(at + 3)};
}

// Of the whole matrix, for this thread's team.
__device__ inline Words<kTeamRows> team_rows(const Task& task, const Share& share) {
  const uint32_t first_pair = share.first_pair + (threadIdx.x >> share.team_bits) * kTeamPairs;
  Words<kTeamRows> rows;
#pragma unroll
  for (uint32_t i = 0; i < kTeamRows; ++i) {
    const uint32_t row = task.gated ? first_pair + i / 2 : 2 * first_pair + i;
    rows[i] = share.first_row + min(row, task.rows - 1);
  }
  return rows;
}

__device__ inline void prefetch_rows(const Weights& matrix, uint32_t first, uint32_t count) {
  prefetch_to_l2(matrix.codes + size_t{first} * matrix.row_bytes, count * matrix.row_bytes);
  if (matrix.block_rows != 1) return;
  prefetch_to_l2(matrix.scales + size_t{first} * matrix.grid_row_bytes,
                 count * matrix.grid_row_bytes);
}

// For one thread. Memory then streams all the block's weights, however few its registers can await.
__device__ inline void prefetch_share(const Task& task, const Share& share) {
  const uint32_t pair_rows = task.gated ? 1 : 2;
  const uint32_t first = share.first_pair * pair_rows;
  const uint32_t count = min(share.pairs() * pair_rows, task.rows - first);
  prefetch_rows(task.sides[0], share.first_row + first, count);
  if (task.gated) prefetch_rows(task.sides[1], share.first_row + first, count);
}

// Copies the chunk of each token that starts at value `first` to shared memory.
template <unsigned kRun, unsigned kTokens>
__device__ __forceinline__ void share_inputs(Block<kTokens>& block, uint32_t width,
                                             uint32_t first) {
  constexpr unsigned kQuads = kRun / 4;
  const uint32_t values = min(block.share.chunk_values, (width - first + kRun - 1) / kRun * kRun);
#pragma unroll 1
  for (uint32_t token = 0; token < kTokens; ++token) {
    const float* row = block.rows[token];
    const bool whole = (reinterpret_cast<uintptr_t>(row) / sizeof(float) | width) % 4 == 0;
#pragma unroll 1
    for (uint32_t i = threadIdx.x; 4 * i < values; i += blockDim.x) {
      const uint32_t place = i / kQuads * run_quads(kRun, kTokens) + token * kQuads + i % kQuads;
      const uint32_t at = first + 4 * i;
      if (whole) {
        copy_async(block.inputs() + place, row + (at < width ? at : 0), at < width);
      } else {
        block.inputs()[place] = load_quad(row, at, width);
      }
    }
  }
  commit_copies();
  wait_for_copies<0>();
}

template <typename Run, unsigned kTokens>
__device__ __forceinline__ void accumulate(const std::array<Run, kTeamRows>& runs,
                                           const float4* inputs, Sums<kTokens>& sums) {
  // Unrolled, a decoder that reads value by value would start more loads than there are registers.
#pragma unroll(Run::kReadsAhead ? Run::kRun / 4 : 1)
  for (size_t i = 0; i < Run::kRun / 4; ++i) {
    std::array<float4, kTeamRows> weights;
#pragma unroll
    for (size_t row = 0; row < kTeamRows; ++row) weights[row] = runs[row].quad(i);
#pragma unroll
    for (size_t token = 0; token < kTokens; ++token) {
      const float4 x = inputs[token * Run::kRun / 4 + i];
#pragma unroll
      for (size_t row = 0; row < kTeamRows; ++row) {
        const float4 w = weights[row];
        float& sum = sums[token * kTeamRows + row];
        sum = fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sum))));
      }
    }
  }
}

// Adds up each value over kLanes lanes, which share out the totals in order. Each exchange halves
// the values that a lane has left.
template <unsigned kLanes, size_t kCount>
__device__ __forceinline__ float share_sums(const std::array<float, kCount>& values) {
  if constexpr (kCount == 1) {
    return warp_sum<kLanes>(values[0]);
  } else {
    const bool upper = threadIdx.x % kLanes >= kLanes / 2;
    std::array<float, kCount / 2> kept;
#pragma unroll
    for (size_t i = 0; i < kCount / 2; ++i) {
      const float low = values[i];
      const float high = values[i + kCount / 2];
      kept[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, kLanes / 2);
    }
    return share_sums<kLanes / 2>(kept);
  }
}

template <typename Run, unsigned kTokens>
__device__ __forceinline__ Sums<kTokens> multiply_runs(const Task& task, Block<kTokens>& block) {
  static_assert(Run::kRun >= kShortestRun && Run::kRun <= kLongestRun);
  // The share is read again after each barrier, since the runs leave no registers to keep it.
  const Share& share = block.share;
  const auto own_run = [&](uint32_t first) { return first + (threadIdx.x & (share.team() - 1)); };
  const auto in_chunk = [&](uint32_t run) { return run & (share.chunk_values / Run::kRun - 1); };
  Sums<kTokens> sums{};
  for (uint32_t first = 0; first * Run::kRun < task.width; first += share.team()) {
    std::array<Run, kTeamRows> runs;
    load_runs(task, team_rows(task, share), min(own_run(first), (task.width - 1) / Run::kRun),
              runs);
    // The inputs are fetched while those are on their way.
    if (in_chunk(first) == 0) {
      if (first > 0) {
        __syncthreads();
      } else {
        if (threadIdx.x < 2) block.factors[threadIdx.x] = task.sides[threadIdx.x].global_factor();
        follow_earlier_kernels();
      }
      share_inputs<Run::kRun>(block, task.width, first * Run::kRun);
      __syncthreads();
    }
    if (own_run(first) * Run::kRun >= task.width) continue;
    const uint32_t place = in_chunk(own_run(first)) * run_quads(Run::kRun, kTokens);
    accumulate<Run, kTokens>(runs, block.inputs() + place, sums);
  }
  return sums;
}

// For the whole block, once its rows, outs and share are set and a barrier has passed. It waits for
// earlier kernels, and leaves the sums for write_results().
template <unsigned kTokens>
__device__ __forceinline__ void multiply_share(const Task& task, Block<kTokens>& block) {
  Sums<kTokens> sums{};
  switch (task.encoding) {
#define SPILLWAY_CASE(name, Format)                                       \
  case Encoding::name:                                                    \
    sums = multiply_runs<Decoder<formats::Format>, kTokens>(task, block); \
    break;
    SPILLWAY_WEIGHT_ENCODINGS(SPILLWAY_CASE)
#undef SPILLWAY_CASE
    default:
      break;
  }

  constexpr unsigned kLanes = Block<kTokens>::kLanes;
  float sum = share_sums<kLanes>(sums);
#pragma unroll
  for (unsigned gap = kLanes; gap < kWarpSize; gap *= 2) {
    const float theirs = __shfl_xor_sync(kAllLanes, sum, gap);
    if (gap < block.share.team()) sum += theirs;
  }
  constexpr unsigned kCopies = kLanes / (kTokens * kTeamRows);
  if (threadIdx.x % kCopies == 0)
    block.sums[threadIdx.x / kLanes][threadIdx.x % kLanes / kCopies] = sum;
  __syncthreads();
}

// Each thread finishes one pair of rows for one token.
template <unsigned kTokens>
__device__ __forceinline__ void write_results(const Task& task, const Block<kTokens>& block,
                                              float weight = 1) {
  const Share share = block.share;
  const uint32_t pair = threadIdx.x & (share.pairs() - 1);
  const uint32_t token = threadIdx.x >> (__ffs(share.pairs()) - 1);
  if (token >= kTokens || share.first_pair + pair >= task.pairs()) return;
  float* out = block.outs[token];
  if (!out) return;
  float first = 0;
  float second = 0;
#pragma unroll 2
  for (uint32_t member = 0; member < share.team(); member += kWarpSize) {
    const auto& sums = block.sums[(pair / kTeamPairs * share.team() + member) / block.kLanes];
    first += sums[token * kTeamRows + pair % kTeamPairs * 2];
    second += sums[token * kTeamRows + pair % kTeamPairs * 2 + 1];
  }
  first *= block.factors[0];
  second *= block.factors[1];
  if (task.gated) {
    out[share.first_pair + pair] = weight * swiglu(first, second, task.limit);
  } else {
    const uint32_t row = 2 * (share.first_pair + pair);
    out[row] = weight * first;
    if (row + 1 < task.rows) out[row + 1] = weight * second;
  }
}

}  // namespace spillway::cuda::floats
