#include <array>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kThreads = 256;
constexpr unsigned kBlocksPerMultiprocessor = 2;
constexpr int kChains = 8;  // enough to hide an instruction's latency
constexpr int kRounds = 256;
constexpr uint64_t kOperationsPerMma = 2 * 16 * 8 * 16;

__global__ void __launch_bounds__(kThreads) multiply_in_registers(float* out) {
  follow_earlier_kernels();
  const uint32_t pair = pack_bf16(static_cast<float>(threadIdx.x), -1.3F);
  std::array<float4, kChains> sums{};
#pragma unroll
  for (int i = 0; i < kChains; ++i) sums[i].x = static_cast<float>(i);  // or they would be one
  for (int round = 0; round < kRounds; ++round) {
#pragma unroll
    for (float4& sum : sums) mma_bf16(sum, {pair, pair, pair, pair}, {pair, pair});
  }
  float total = 0;
#pragma unroll
  for (const float4& sum : sums) total += sum.x;
  out[blockIdx.x * kThreads + threadIdx.x] = total;
}

}  // namespace

uint64_t CudaDevice::exercise() {
  const auto blocks = static_cast<unsigned>(kBlocksPerMultiprocessor * multiprocessors_);
  launch(multiply_in_registers, {blocks, kThreads}, reinterpret_cast<float*>(scratch()));
  return kOperationsPerMma * kChains * kRounds * blocks * (kThreads / kWarpSize);
}

}  // namespace spillway::cuda
