#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kMaxExperts = 4096;
constexpr unsigned kMaxThreads = 1024;
constexpr float kLeastTotal = 1e-20F;  // every chosen score may underflow

// How many experts come before this one. `scores` is padded with -infinity to whole vectors.
__device__ unsigned rank_of(unsigned expert, const float* scores, unsigned experts) {
  const float score = scores[expert];
  const auto ahead = [&](float other, unsigned index) {
    return static_cast<unsigned>(index < expert ? other >= score : other > score);
  };
  unsigned rank = 0;
#pragma unroll 4
  for (unsigned i = 0; i < experts; i += 4) {
    const float4 others = *reinterpret_cast<const float4*>(scores + i);
    rank += ahead(others.x, i) + ahead(others.y, i + 1) + ahead(others.z, i + 2) +
            ahead(others.w, i + 3);
  }
  return rank;
}

// Softmax scores lack their common factor.
__device__ float score_of(float logit, RouterRule::Score score, float top_logit) {
  if (score == RouterRule::Score::kSoftmax) return expf(logit - top_logit);
  return score == RouterRule::Score::kSigmoid ? 1 / (1 + expf(-logit)) : sqrtf(softplus(logit));
}

// Every expert finds its own rank, so no choice waits for the one before.
__device__ void choose(const float* logits, unsigned experts, const RouterRule& rule, float* merits,
                       uint32_t* chosen) {
  for (unsigned expert = threadIdx.x; expert < round_up(experts, 4); expert += blockDim.x) {
    float merit = -INFINITY;
    if (expert < experts) {
      merit = logits[expert];
      if (rule.score != RouterRule::Score::kSoftmax) merit = score_of(merit, rule.score, 0);
      if (rule.bias) merit += rule.bias[expert];
    }
    // As -infinity, a NaN has a place in the order. It still shows in the weights.
    merits[expert] = fmaxf(merit, -INFINITY);
  }
  __syncthreads();
  for (unsigned expert = threadIdx.x; expert < experts; expert += blockDim.x) {
    const unsigned rank = rank_of(expert, merits, experts);
    if (rank < rule.top_k) chosen[rank] = expert;
  }
}

// A block for each row. `routes` may lie across the link, so the choice is kept here.
__global__ void __launch_bounds__(kMaxThreads)
    route_rows(Rows logits, RouterRule rule, uint32_t first_row, Route* routes) {
  follow_earlier_kernels();
  const float* row = logits.row(blockIdx.x);
  routes += blockIdx.x * rule.top_k;
  auto* merits = shared_memory<float>();
  uint32_t* chosen = shared_memory<uint32_t>() + round_up(logits.width, 4);
  if (rule.preset) {
    for (unsigned i = threadIdx.x; i < rule.top_k; i += blockDim.x) chosen[i] = routes[i].expert;
  } else {
    choose(row, logits.width, rule, merits, chosen);
  }
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;

  const float top = row[chosen[0]];
  const auto score = [&](unsigned expert) { return score_of(row[expert], rule.score, top); };
  float total = 1;
  if (rule.renormalize || rule.score == RouterRule::Score::kSoftmax) {
    float sum = 0;
    for (unsigned i = threadIdx.x; i < (rule.renormalize ? rule.top_k : logits.width);
         i += kWarpSize) {
      sum += score(rule.renormalize ? chosen[i] : i);
    }
    total = warp_sum(sum) + kLeastTotal;
  }
  for (unsigned i = threadIdx.x; i < rule.top_k; i += kWarpSize) {
    if (!rule.preset) routes[i] = {chosen[i], first_row + blockIdx.x, 0};
    routes[i].weight = score(chosen[i]) / total * rule.scale;
  }
}

}  // namespace

void CudaDevice::route(Rows logits, const RouterRule& rule, std::span<Route> routes) {
  route_meanwhile(logits, rule, routes, [] {});
}

void CudaDevice::route_meanwhile(Rows logits, const RouterRule& rule, std::span<Route> routes,
                                 FunctionRef<void()> meanwhile) {
  if (logits.width > kMaxExperts) {
    throw Error("CUDA: {} experts are over the limit of {}; use --device cpu", logits.width,
                kMaxExperts);
  }
  require(rule.top_k > 0 && rule.top_k <= logits.width, "route: top_k is out of range");
  const unsigned threads = std::min<size_t>(round_up(logits.width, kWarpSize), kMaxThreads);
  const size_t shared_bytes = (round_up(logits.width, 4) + rule.top_k) * sizeof(float);
  const size_t capacity = kMaxStagedBytes / sizeof(Route) / rule.top_k;
  for (size_t first = 0; first < logits.count; first += capacity) {
    const size_t count = std::min(capacity, logits.count - first);
    const auto some =
        std::as_writable_bytes(routes.subspan(first * rule.top_k, count * rule.top_k));
    const auto route_at = [&](uint8_t* place) {
      launch(route_rows, {dim3(count), threads, shared_bytes}, logits.slice(first, count), rule,
             first, reinterpret_cast<Route*>(place));
    };
    if (!routes_.mapped()) {
      if (rule.preset) upload(some, scratch());
      route_at(scratch());
      download(scratch(), some);
      continue;
    }
    if (rule.preset) std::memcpy(routes_.data(), some.data(), some.size());
    route_at(routes_.mapped());
    const uint64_t routed = compute_.record();
    if (first + count == logits.count) meanwhile();
    compute_.wait(routed);
    std::memcpy(some.data(), routes_.data(), some.size());
  }
}

}  // namespace spillway::cuda
