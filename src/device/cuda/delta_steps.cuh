#pragma once

#include <array>

#include "device/cuda/activations.cuh"
#include "device/cuda/warp.cuh"

// The columns of a head's [key, value] state never meet. A team of eight lanes keeps two of them in
// registers while it takes in every token, lane l having rows l, l + 8 and so on: kRows in all.
namespace spillway::cuda::delta {

inline constexpr unsigned kTeamLanes = 8;
inline constexpr unsigned kTeams = 16;
inline constexpr unsigned kThreads = kTeams * kTeamLanes;
inline constexpr unsigned kBlockColumns = 2 * kTeams;
inline constexpr unsigned kValuesPerLane = kBlockColumns / kTeamLanes;
// Short keys have a state of this many rows a lane.
inline constexpr unsigned kFewRows = 4;

// A lane's rows of a key or query, and of the state.
template <unsigned kRows>
using Share = std::array<float, kRows>;
template <unsigned kRows>
using Cells = std::array<float2, kRows>;

// A whole key or query in shared memory, where a team reads four rows a lane with no bank conflict.
template <unsigned kRows>
class SharedVector {
 public:
  __device__ void store(unsigned lane, const Share<kRows>& share, float factor) {
#pragma unroll
    for (unsigned i = 0; i < kRows; i += 4) {
      fours_[i / 4][lane] = {share[i] * factor, share[i + 1] * factor, share[i + 2] * factor,
                             share[i + 3] * factor};
    }
  }

  __device__ Share<kRows> load(unsigned lane) const {
    Share<kRows> share;
#pragma unroll
    for (unsigned i = 0; i < kRows; i += 4) {
      const float4 four = fours_[i / 4][lane];
      share[i] = four.x;
      share[i + 1] = four.y;
      share[i + 2] = four.z;
      share[i + 3] = four.w;
    }
    return share;
  }

 private:
  std::array<std::array<float4, kTeamLanes>, kRows / 4> fours_;
};

template <unsigned kRows>
struct PreparedToken {
  SharedVector<kRows> query;
  SharedVector<kRows> key;
  std::array<float, kBlockColumns> values;
  float decay;
  float beta;
};

// A lane's part of a token's inputs.
template <unsigned kRows>
struct RawToken {
  Share<kRows> query;
  Share<kRows> key;
  Share<kValuesPerLane> values;
  float time_step;
  float strength;
};

// Zeros from `size` on.
template <unsigned kRows>
__device__ Share<kRows> load_share(const float* vector, unsigned size, unsigned lane) {
  Share<kRows> share;
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) {
    share[i] = i * kTeamLanes + lane < size ? vector[i * kTeamLanes + lane] : 0;
  }
  return share;
}

template <unsigned kRows>
__device__ float inverse_length(const Share<kRows>& share) {
  float squares = 0;
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) squares += share[i] * share[i];
  return rsqrtf(warp_sum<kTeamLanes>(squares) + 1e-6F);
}

template <unsigned kRows>
__device__ void prepare(const RawToken<kRows>& raw, float query_scale, float decay_rate,
                        float time_bias, unsigned lane, PreparedToken<kRows>& token) {
  token.query.store(lane, raw.query, inverse_length<kRows>(raw.query) * query_scale);
  token.key.store(lane, raw.key, inverse_length<kRows>(raw.key));
#pragma unroll
  for (unsigned i = 0; i < kValuesPerLane; ++i) token.values[i * kTeamLanes + lane] = raw.values[i];
  if (lane != 0) return;
  token.decay = expf(decay_rate * softplus(raw.time_step + time_bias));
  token.beta = sigmoid(raw.strength);
}

// A lane's part of cells^T vector. Two sums for each column halve the chain of dependent steps.
template <unsigned kRows>
__device__ float2 project(const Cells<kRows>& cells, const Share<kRows>& vector) {
  std::array<float2, 2> sums{};
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) {
    sums[i % 2].x += cells[i].x * vector[i];
    sums[i % 2].y += cells[i].y * vector[i];
  }
  return {sums[0].x + sums[1].x, sums[0].y + sums[1].y};
}

// Takes in one token. The low half of a team gets its first column's result, the high the second's.
template <unsigned kRows>
__device__ float take_in(Cells<kRows>& cells, const PreparedToken<kRows>& token, unsigned team,
                         unsigned lane) {
  const Share<kRows> key = token.key.load(lane);
  const float decay = token.decay;
  const float2 part = project<kRows>(cells, key);
  // The decay is applied to the sums, so that the cells can be decayed while those are under way.
  const float2 delta{
      token.beta * (token.values[2 * team] - decay * warp_sum<kTeamLanes>(part.x)),
      token.beta * (token.values[2 * team + 1] - decay * warp_sum<kTeamLanes>(part.y))};
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) {
    cells[i] = {fmaf(key[i], delta.x, decay * cells[i].x),
                fmaf(key[i], delta.y, decay * cells[i].y)};
  }
  const float2 result = project<kRows>(cells, token.query.load(lane));
  constexpr unsigned kHalf = kTeamLanes / 2;
  const float theirs = __shfl_xor_sync(kAllLanes, lane < kHalf ? result.y : result.x, kHalf);
  return warp_sum<kHalf>((lane < kHalf ? result.x : result.y) + theirs);
}

}  // namespace spillway::cuda::delta
