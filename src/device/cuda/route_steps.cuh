#pragma once

#include <array>
#include <cmath>

#include "base/error.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/warp.cuh"
#include "device/operands.h"

// How a block routes one row.
namespace spillway::cuda {

inline void check_routing(Rows logits, const RouterRule& rule) {
  constexpr size_t kMaxExperts = 4096;
  if (logits.width > kMaxExperts) {
    throw Error("CUDA: {} experts are over the limit of {}; use --device cpu", logits.width,
                kMaxExperts);
  }
  require(rule.top_k > 0 && rule.top_k <= logits.width, "route: top_k is out of range");
}

// Softmax scores lack their common factor.
__device__ inline float score_of(float logit, RouterRule::Score score, float top_logit) {
  if (score == RouterRule::Score::kSoftmax) return expf(logit - top_logit);
  return score == RouterRule::Score::kSigmoid ? 1 / (1 + expf(-logit)) : sqrtf(softplus(logit));
}

// A number that is ordered as the experts' claims are, and never 0. As -infinity, a NaN has a place
// in that order. It still shows in the weights.
__device__ inline uint32_t merit_of(const float* logits, unsigned expert, const RouterRule& rule) {
  float merit = logits[expert];
  if (rule.score != RouterRule::Score::kSoftmax) merit = score_of(merit, rule.score, 0);
  if (rule.bias) merit += rule.bias[expert];
  const uint32_t bits = __float_as_uint(fmaxf(merit, -INFINITY) + 0.0F);  // and -0 is 0
  return bits >> 31 == 0 ? bits | 0x80000000 : ~bits;
}

// For the whole block, which must pass a barrier before it reads `chosen`. `merits` is shared
// memory for each expert. A lane of the first warp looks after every 32nd.
__device__ inline void choose_experts(const float* logits, unsigned experts, const RouterRule& rule,
                                      uint32_t* merits, uint32_t* chosen) {
  for (unsigned expert = threadIdx.x; expert < experts; expert += blockDim.x) {
    merits[expert] = merit_of(logits, expert, rule);
  }
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;
  for (unsigned rank = 0; rank < rule.top_k; ++rank) {
    uint32_t best = 0;
    uint32_t expert = 0;
    constexpr unsigned kAtOnce = 8;
    for (unsigned first = threadIdx.x; first < experts; first += kAtOnce * kWarpSize) {
#pragma unroll
      for (unsigned i = 0; i < kAtOnce; ++i) {
        const unsigned other = first + i * kWarpSize;
        const uint32_t merit = other < experts ? merits[other] : 0;
        expert = merit > best ? other : expert;
        best = max(best, merit);
      }
    }
    const bool leads = best == __reduce_max_sync(kAllLanes, best);
    const uint32_t winner = __reduce_min_sync(kAllLanes, leads ? expert : UINT32_MAX);
    if (winner % kWarpSize != threadIdx.x) continue;
    merits[winner] = 0;
    chosen[rank] = winner;
  }
}

// For one warp. Some lane calls take(i, weight) for each of the chosen experts.
template <typename Take>
__device__ void weigh_experts(const float* logits, unsigned experts, const RouterRule& rule,
                              const uint32_t* chosen, const Take& take) {
  constexpr float kLeastTotal = 1e-20F;  // every chosen score may underflow
  const unsigned lane = threadIdx.x % kWarpSize;
  const float top = logits[chosen[0]];
  const auto score = [&](unsigned expert) { return score_of(logits[expert], rule.score, top); };
  float total = 1;
  if (rule.renormalize || rule.score == RouterRule::Score::kSoftmax) {
    float sum = 0;
    for (unsigned i = lane; i < (rule.renormalize ? rule.top_k : experts); i += kWarpSize) {
      sum += score(rule.renormalize ? chosen[i] : i);
    }
    total = warp_sum(sum) + kLeastTotal;
  }
  for (unsigned i = lane; i < rule.top_k; i += kWarpSize)
    take(i, score(chosen[i]) / total * rule.scale);
}

}  // namespace spillway::cuda
