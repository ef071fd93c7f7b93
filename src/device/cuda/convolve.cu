#include <array>

#include "base/arithmetic.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/sequences.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kWarps = 8;
constexpr unsigned kTokensPerWarp = 8;
constexpr unsigned kRoundTokens = kWarps * kTokensPerWarp;
constexpr unsigned kMaxTaps = 64;
constexpr unsigned kRingRows = kRoundTokens + kMaxTaps;

// A block of sequence y has a channel for each lane, and its warps share each round of tokens.
// Inputs pass through a ring in shared memory, where they outlast the results that overwrite them
// in x. Token t is the ring's row t + taps - 1, after the tail.
__global__ void __launch_bounds__(kWarps* kWarpSize)
    convolve_channels(Rows rows_of_all, Convolution convolution,
                      const __grid_constant__ RecurrentSequences sequences) {
  follow_earlier_kernels();
  const RecurrentSequence sequence = sequences[blockIdx.y];
  const Rows x = rows_of_all.slice(sequence.first_row, sequence.count);
  float* tail = sequence.state;
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned lane = threadIdx.x % kWarpSize;
  const unsigned channel = blockIdx.x * kWarpSize + lane;
  const unsigned taps = convolution.taps;
  // Lanes past the last channel stay, for the barriers.
  const bool idle = channel >= x.width;
  const unsigned tokens = idle ? 0 : x.count;
  auto* rows = shared_memory<std::array<float, kWarpSize>>();
  const auto ring = [&](unsigned row) -> float& { return rows[row % kRingRows][lane]; };
  const auto weight = [&](unsigned tap) -> float& { return rows[kRingRows + tap][lane]; };

  std::array<float, kTokensPerWarp> inputs;
  const auto fetch = [&](unsigned round) {
#pragma unroll
    for (unsigned i = 0; i < kTokensPerWarp; ++i) {
      const unsigned token = round + i * kWarps + warp;
      inputs[i] = token < tokens ? x.row(token)[channel] : 0;
    }
  };

  fetch(0);
  for (unsigned tap = warp; tap < taps && !idle; tap += kWarps) {
    weight(tap) = convolution.weights[tap * x.width + channel];
    if (tap + 1 < taps) ring(tap) = tail[tap * x.width + channel];
  }
  for (unsigned round = 0; round < x.count; round += kRoundTokens) {
#pragma unroll
    for (unsigned i = 0; i < kTokensPerWarp; ++i) {
      ring(round + i * kWarps + warp + taps - 1) = inputs[i];
    }
    __syncthreads();
    fetch(round + kRoundTokens);
    std::array<float, kTokensPerWarp> sums{};
    for (unsigned tap = 0; tap < taps; ++tap) {
#pragma unroll
      for (unsigned i = 0; i < kTokensPerWarp; ++i) {
        sums[i] += ring(round + i * kWarps + warp + tap) * weight(tap);
      }
    }
#pragma unroll
    for (unsigned i = 0; i < kTokensPerWarp; ++i) {
      const unsigned token = round + i * kWarps + warp;
      if (token < tokens) x.row(token)[channel] = silu(sums[i]);
    }
    __syncthreads();
  }
  for (unsigned row = warp; row + 1 < taps && !idle; row += kWarps) {
    tail[row * x.width + channel] = ring(tokens + row);
  }
}

}  // namespace

void CudaDevice::convolve(Rows x, const Convolution& convolution, SequenceBatch sequences) {
  if (convolution.taps > kMaxTaps) {
    throw Error("CUDA: a convolution of {} taps is over the limit of {}; use --device cpu",
                convolution.taps, kMaxTaps);
  }
  const size_t shared_bytes = (kRingRows + convolution.taps) * kWarpSize * sizeof(float);
  launch(convolve_channels,
         {dim3(ceil_div(x.width, kWarpSize), sequences.size()), kWarps * kWarpSize, shared_bytes,
          x.count > kRoundTokens},
         x, convolution, list_recurrent(*this, sequences));
}

}  // namespace spillway::cuda
