#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kMaxExperts = 4096;
constexpr unsigned kMaxThreads = 1024;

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

// A block for each row. Every expert finds its own rank, so no choice waits for the one before.
__global__ void __launch_bounds__(kMaxThreads)
    choose_experts(Rows logits, RouterRule rule, uint32_t first_row, Route* routes) {
  const unsigned experts = logits.width;
  const unsigned padded = round_up(experts, 4);
  const float* row = logits.row(blockIdx.x);
  auto* scores = shared_memory<float>();
  uint32_t* chosen = shared_memory<uint32_t>() + padded;

  // As -infinity, a NaN has a place in the order. It still shows in the weights.
  for (unsigned expert = threadIdx.x; expert < padded; expert += blockDim.x) {
    scores[expert] = expert < experts ? fmaxf(row[expert], -INFINITY) : -INFINITY;
  }
  __syncthreads();
  for (unsigned expert = threadIdx.x; expert < experts; expert += blockDim.x) {
    const unsigned rank = rank_of(expert, scores, experts);
    if (rank < rule.top_k) chosen[rank] = expert;
  }
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;

  const float top = scores[chosen[0]];
  float total = 0;
  for (unsigned i = threadIdx.x; i < (rule.renormalize ? rule.top_k : experts); i += kWarpSize) {
    total += expf(row[rule.renormalize ? chosen[i] : i] - top);
  }
  total = warp_sum(total);
  for (unsigned i = threadIdx.x; i < rule.top_k; i += kWarpSize) {
    routes[blockIdx.x * rule.top_k + i] = {chosen[i], first_row + blockIdx.x,
                                           expf(row[chosen[i]] - top) / total};
  }
}

}  // namespace

void CudaDevice::route(Rows logits, const RouterRule& rule, std::span<Route> routes) {
  if (logits.width > kMaxExperts) {
    throw Error("CUDA: {} experts are over the limit of {}; use --device cpu", logits.width,
                kMaxExperts);
  }
  require(rule.top_k > 0 && rule.top_k <= logits.width, "route: top_k is out of range");
  const unsigned threads = std::min<size_t>(round_up(logits.width, kWarpSize), kMaxThreads);
  const size_t shared_bytes = (round_up(logits.width, 4) + rule.top_k) * sizeof(float);
  const size_t capacity = kScratchBytes / sizeof(Route) / rule.top_k;
  auto* chosen = reinterpret_cast<Route*>(scratch());
  for (size_t first = 0; first < logits.count; first += capacity) {
    const size_t count = std::min(capacity, logits.count - first);
    launch(choose_experts, {dim3(count), threads, shared_bytes}, logits.slice(first, count), rule,
           first, chosen);
    download(chosen,
             std::as_writable_bytes(routes.subspan(first * rule.top_k, count * rule.top_k)));
  }
}

}  // namespace spillway::cuda
