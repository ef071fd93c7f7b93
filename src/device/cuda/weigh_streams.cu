#include <array>

#include "base/arithmetic.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kSide = kResidualStreams;
using Mix = std::array<float, kResidualStreams * kResidualStreams>;

// Divides each row or column by its sum + epsilon.
template <unsigned kLineStep, unsigned kCellStep>
__device__ void normalize_lines(Mix& mix, float epsilon) {
#pragma unroll
  for (unsigned line = 0; line < kSide; ++line) {
    float sum = 0;
#pragma unroll
    for (unsigned i = 0; i < kSide; ++i) sum += mix[line * kLineStep + i * kCellStep];
    const float factor = __fdividef(1, sum + epsilon);
#pragma unroll
    for (unsigned i = 0; i < kSide; ++i) mix[line * kLineStep + i * kCellStep] *= factor;
  }
}

__device__ void balance(Mix& mix, const StreamRule& rule) {
#pragma unroll
  for (unsigned row = 0; row < mix.size(); row += kSide) {
    float top = mix[row];
#pragma unroll
    for (unsigned i = 1; i < kSide; ++i) top = fmaxf(top, mix[row + i]);
#pragma unroll
    for (unsigned i = 0; i < kSide; ++i) mix[row + i] = expf(mix[row + i] - top);
  }
  normalize_lines<kSide, 1>(mix, 0);
#pragma unroll
  for (float& cell : mix) cell += rule.epsilon;
  for (unsigned round = 0; round < rule.rounds; ++round) {
    if (round > 0) normalize_lines<kSide, 1>(mix, rule.epsilon);
    normalize_lines<1, kSide>(mix, rule.epsilon);
  }
}

// A thread for each token.
__global__ void __launch_bounds__(kWarpSize) weigh_rows(Rows weights, StreamRule rule) {
  follow_earlier_kernels();
  const unsigned token = blockIdx.x * kWarpSize + threadIdx.x;
  if (token >= weights.count) return;
  float* row = weights.row(token);
  const auto z = [&](size_t i, unsigned part) {
    return row[i] * __ldg(rule.scales + part) + __ldg(rule.bases + i);
  };
#pragma unroll
  for (size_t i = kPreWeights; i < kPostWeights; ++i) row[i] = sigmoid(z(i, 0)) + rule.epsilon;
  if (weights.width == kResidualStreams) return;
#pragma unroll
  for (size_t i = kPostWeights; i < kMixWeights; ++i) row[i] = 2 * sigmoid(z(i, 1));
  Mix mix;
#pragma unroll
  for (size_t i = 0; i < mix.size(); ++i) mix[i] = z(kMixWeights + i, 2);
  balance(mix, rule);
#pragma unroll
  for (size_t i = 0; i < mix.size(); ++i) row[kMixWeights + i] = mix[i];
}

}  // namespace

void CudaDevice::weigh_streams(Rows weights, const StreamRule& rule) {
  launch(weigh_rows, {dim3(ceil_div(weights.count, kWarpSize)), kWarpSize}, weights, rule);
}

}  // namespace spillway::cuda
