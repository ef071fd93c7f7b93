#include <numbers>

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"
#include "device/cuda/sequences.cuh"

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
    rotate_pairs(Rows x, Rope rope, const __grid_constant__ LaunchSequences sequences,
                 RowSpread spread) {
  follow_earlier_kernels();
  const size_t token = spread.row();
  const unsigned pair = blockIdx.z * spread.lanes() + spread.lane();
  if (token >= x.count || pair >= rope.pairs) return;
  const LaunchSequence sequence = sequences.of_row(token);
  if (token >= sequence.end_row) return;
  const size_t position = sequence.position + (token - sequence.first_row) * rope.step;
  const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
  float* first =
      x.row(token) + blockIdx.y * rope.head_size + rope.first + (adjacent ? 2 * pair : pair);
  float* second = first + (adjacent ? 1 : rope.pairs);
  const float2 old{*first * rope.magnitude, *second * rope.magnitude};

  // The angle is rounded to F32, as it was in training.
  const float angle = static_cast<float>(position) * rope.frequencies[pair];
  float sin = 0;
  float cos = 0;
  sincospif(half_turns(rope.backwards ? -angle : angle), &sin, &cos);
  *first = old.x * cos - old.y * sin;
  *second = old.y * cos + old.x * sin;
}

}  // namespace

void CudaDevice::rope(Rows x, const Rope& rope, SequenceBatch sequences) {
  if (sequences.empty()) return;
  x = rows_of(sequences, x);
  const auto none = [](const SequenceRows& /*sequence*/) { return size_t{0}; };
  const RowSpread spread(rope.pairs);
  const dim3 blocks(spread.blocks(x.count), x.width / rope.head_size,
                    ceil_div(rope.pairs, spread.lanes()));
  launch(rotate_pairs, {blocks, RowSpread::kThreads}, x, rope, {*this, sequences, none, none},
         spread);
}

}  // namespace spillway::cuda
