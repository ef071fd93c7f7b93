#include <numbers>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"

namespace spillway::cuda {
namespace {

// angle / pi, less whole turns. Angles reach the millions, where sinf goes through local memory.
__device__ float half_turns(float angle) {
  constexpr auto kHigh = static_cast<float>(std::numbers::inv_pi);
  constexpr auto kLow = static_cast<float>(std::numbers::inv_pi - kHigh);
  const float whole = 2 * rintf(angle * (kHigh / 2));
  return fmaf(angle, kLow, fmaf(angle, kHigh, -whole));
}

// A thread for each pair of each head.
__global__ void __launch_bounds__(RowSpread::kThreads)
    turn_pairs(Rows x, Rope rope, size_t position, RowSpread spread) {
  follow_earlier_kernels();
  const size_t token = spread.row();
  const unsigned pair = blockIdx.z * spread.lanes() + spread.lane();
  if (token >= x.count || pair >= rope.pairs) return;
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  float* first =
      x.row(token) + blockIdx.y * rope.head_size + rope.first + (adjacent ? 2 * pair : pair);
  float* second = first + (adjacent ? 1 : rope.pairs);
  const float2 old{*first * rope.magnitude, *second * rope.magnitude};

  // The angle is rounded to F32, as it was in training.
  const float angle = static_cast<float>(position + token * rope.step) * rope.frequencies[pair];
  float sin = 0;
  float cos = 0;
  sincospif(half_turns(rope.backwards ? -angle : angle), &sin, &cos);
  *first = old.x * cos - old.y * sin;
  *second = old.y * cos + old.x * sin;
}

}  // namespace

void CudaDevice::rope(Rows x, const Rope& rope, size_t position) {
  const RowSpread spread(rope.pairs);
  const dim3 blocks(spread.blocks(x.count), x.width / rope.head_size,
                    ceil_div(rope.pairs, spread.lanes()));
  launch(turn_pairs, {blocks, RowSpread::kThreads}, x, rope, position, spread);
}

}  // namespace spillway::cuda
