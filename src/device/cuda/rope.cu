#include "device/cuda/rope.cuh"

#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"
#include "device/cuda/sequences.cuh"

namespace spillway::cuda {
namespace {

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
  rotate_pair(x.row(token) + blockIdx.y * rope.head_size, pair, rope.frequencies[pair], rope,
              sequence, token);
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
