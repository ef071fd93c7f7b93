#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/route_steps.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kMaxThreads = 128;

// A block for each row. `routes` may lie across the link, so the choice is kept here.
__global__ void __launch_bounds__(kMaxThreads)
    route_rows(Rows logits, RouterRule rule, uint32_t first_row, Route* routes) {
  follow_earlier_kernels();
  const float* row = logits.row(blockIdx.x);
  routes += blockIdx.x * rule.top_k;
  auto* merits = shared_memory<uint32_t>();
  uint32_t* chosen = merits + logits.width;
  if (rule.preset) {
    for (unsigned i = threadIdx.x; i < rule.top_k; i += blockDim.x) chosen[i] = routes[i].expert;
  } else {
    choose_experts(row, logits.width, rule, merits, chosen);
  }
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;
  weigh_experts(row, logits.width, rule, chosen, [&](unsigned i, float weight) {
    if (!rule.preset) routes[i] = {chosen[i], first_row + blockIdx.x, 0};
    routes[i].weight = weight;
  });
}

}  // namespace

void CudaDevice::route(Rows logits, const RouterRule& rule, std::span<Route> routes) {
  route_meanwhile(logits, rule, routes, [] {});
}

void CudaDevice::route_meanwhile(Rows logits, const RouterRule& rule, std::span<Route> routes,
                                 FunctionRef<void()> meanwhile) {
  check_routing(logits, rule);
  const unsigned threads = std::min<size_t>(round_up(logits.width, kWarpSize), kMaxThreads);
  const size_t shared_bytes = (logits.width + rule.top_k) * sizeof(float);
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
