#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

// The k highest values lie in groups whose maximum fewer than k others exceed. A warp looks after a
// group, and only those groups cross PCIe.
namespace spillway::cuda {
namespace {

constexpr unsigned kGroup = 128;
constexpr unsigned kThreads = 256;

// In the host's memory.
struct SentGroup {
  std::array<float, kGroup> values;
  uint32_t index;
};

struct Sent {
  static constexpr uint32_t kMaxGroups = CudaDevice::kMaxStagedBytes / sizeof(SentGroup) - 1;

  uint32_t count;  // more than kMaxGroups if so many tie
  std::array<SentGroup, kMaxGroups> groups;
};
static_assert(sizeof(Sent) <= CudaDevice::kMaxStagedBytes);

__device__ uint32_t own_group() { return (blockIdx.x * kThreads + threadIdx.x) / kWarpSize; }

__device__ std::array<float, kGroup / kWarpSize> load_group(const float* values, uint32_t count) {
  std::array<float, kGroup / kWarpSize> own;
#pragma unroll
  for (uint32_t i = 0; i < own.size(); ++i) {
    const uint32_t at = own_group() * kGroup + i * kWarpSize + threadIdx.x % kWarpSize;
    own[i] = at < count ? values[at] : -INFINITY;
  }
  return own;
}

__global__ void __launch_bounds__(kThreads)
    find_maxima(const float* values, uint32_t count, float* maxima) {
  follow_earlier_kernels();
  float highest = -INFINITY;
  for (const float value : load_group(values, count)) {
    highest = fmaxf(highest, fminf(value, INFINITY));  // which turns a NaN into infinity
  }
  highest = warp_max(highest);
  if (threadIdx.x % kWarpSize == 0) maxima[own_group()] = highest;
}

// A group's place is its rank. Of those that are sent, the last in rank tells their number.
__global__ void __launch_bounds__(kThreads)
    send_groups(const float* values, uint32_t count, const float* maxima, uint32_t k, Sent* sent) {
  follow_earlier_kernels();
  const uint32_t groups = (count + kGroup - 1) / kGroup;
  const uint32_t lane = threadIdx.x % kWarpSize;
  if (own_group() >= groups) return;
  const float own = maxima[own_group()];
  uint32_t higher = 0;
  uint32_t tied = 0;  // itself included
  uint32_t tied_before = 0;
#pragma unroll 16
  for (uint32_t i = lane; i < groups; i += kWarpSize) {
    higher += maxima[i] > own ? 1 : 0;
    tied += maxima[i] == own ? 1 : 0;
    tied_before += maxima[i] == own && i < own_group() ? 1 : 0;
  }
  higher = __reduce_add_sync(kAllLanes, higher);
  if (higher >= k) return;
  const uint32_t end = higher + __reduce_add_sync(kAllLanes, tied);
  const uint32_t rank = higher + __reduce_add_sync(kAllLanes, tied_before);
  if (lane == 0 && end >= k && rank + 1 == end) sent->count = end;
  if (rank >= Sent::kMaxGroups) return;
  if (lane == 0) sent->groups[rank].index = own_group();
  const auto group = load_group(values, count);
#pragma unroll
  for (uint32_t i = 0; i < group.size(); ++i)
    sent->groups[rank].values[i * kWarpSize + lane] = group[i];
}

}  // namespace

void CudaDevice::download_top_k(const float* from, size_t k, std::span<float> to,
                                FunctionRef<void()> meanwhile) {
  const size_t groups = ceil_div(to.size(), kGroup);
  if (!routes_.mapped() || k == 0 || k >= groups || k > Sent::kMaxGroups) {
    Device::download_top_k(from, k, to, meanwhile);
    return;
  }
  auto* maxima = reinterpret_cast<float*>(scratch());
  const Grid grid{dim3(ceil_div(groups, kThreads / kWarpSize)), kThreads};
  launch(find_maxima, grid, from, to.size(), maxima);
  launch(send_groups, grid, from, to.size(), maxima, k, reinterpret_cast<Sent*>(routes_.mapped()));
  const uint64_t done = compute_.record();
  meanwhile();
  std::ranges::fill(to, -INFINITY);
  compute_.wait(done);

  const Sent& sent = *reinterpret_cast<const Sent*>(routes_.data());
  if (sent.count > Sent::kMaxGroups) {
    download(from, std::as_writable_bytes(to));
    return;
  }
  for (const auto& [values, index] : std::span(sent.groups).first(sent.count)) {
    const std::span place = to.subspan(size_t{index} * kGroup);
    std::copy_n(values.begin(), std::min<size_t>(kGroup, place.size()), place.begin());
  }
}

}  // namespace spillway::cuda
