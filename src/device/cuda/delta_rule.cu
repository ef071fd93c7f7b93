#include <array>

#include "base/arithmetic.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/delta_steps.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/sequences.cuh"
#include "device/cuda/warp.cuh"

// A block works through the tokens in batches, of which each team prepares one token for them all.
namespace spillway::cuda {
namespace {

using namespace delta;

// Block (x, y, z) has the x-th kBlockColumns columns of value head y of sequence z.
template <unsigned kRows>
__global__ void __launch_bounds__(kThreads)
    advance_state(DeltaRuleShape shape, DeltaRuleInputs inputs,
                  const __grid_constant__ RecurrentSequences sequences, Rows out) {
  follow_earlier_kernels();
  const RecurrentSequence sequence = sequences[blockIdx.z];
  const unsigned team = threadIdx.x / kTeamLanes;
  const unsigned lane = threadIdx.x % kTeamLanes;
  const unsigned head = blockIdx.y;
  const unsigned tokens = sequence.count;
  const unsigned skipped = blockIdx.x * kBlockColumns;
  const unsigned columns = shape.value_size - skipped;
  const size_t first_column = head * shape.value_size + skipped;
  const size_t query_at = shape.key_head_of(head) * shape.key_size;
  const float query_scale = rsqrtf(static_cast<float>(shape.key_size));
  const float decay_rate = inputs.decay_rate[head];
  const float time_bias = inputs.time_bias[head];
  auto* batch = shared_memory<PreparedToken<kRows>>();

  const auto fetch = [&](unsigned first) -> RawToken<kRows> {
    const unsigned token = sequence.first_row + min(first + team, tokens - 1);
    const float* row = inputs.qkv.row(token);
    return {load_share<kRows>(row + query_at, shape.key_size, lane),
            load_share<kRows>(row + shape.key_width() + query_at, shape.key_size, lane),
            load_share<kValuesPerLane>(row + 2 * shape.key_width() + first_column, columns, lane),
            inputs.time_step.row(token)[head], inputs.strength.row(token)[head]};
  };

  float2* state = reinterpret_cast<float2*>(sequence.state) +
                  (size_t{head} * gridDim.x + blockIdx.x) * kRows * kThreads + threadIdx.x;
  Cells<kRows> cells;
#pragma unroll
  for (size_t i = 0; i < kRows; ++i) cells[i] = state[i * kThreads];

  const unsigned column = 2 * team + lane / (kTeamLanes / 2);
  const bool writes = lane % (kTeamLanes / 2) == 0 && column < columns;
  float* to = out.row(sequence.first_row) + first_column + column;
  RawToken<kRows> next = fetch(0);
  for (unsigned first = 0; first < tokens; first += kTeams) {
    prepare(next, query_scale, decay_rate, time_bias, lane, batch[team]);
    __syncthreads();
    if (first + kTeams < tokens) next = fetch(first + kTeams);
    const unsigned count = min(tokens - first, kTeams);
    // Unrolled, a token's result is summed while the next is already being taken in. Long keys
    // leave no registers for that.
#pragma unroll(kRows <= 16 ? 4 : 1)
    for (unsigned i = 0; i < count; ++i, to += out.stride) {
      const float result = take_in<kRows>(cells, batch[i], team, lane);
      if (writes) *to = result;
    }
    __syncthreads();
  }
#pragma unroll
  for (size_t i = 0; i < kRows; ++i) state[i * kThreads] = cells[i];
}

struct Variant {
  void (*kernel)(DeltaRuleShape, DeltaRuleInputs, RecurrentSequences, Rows);
  size_t key_size;
  size_t shared_bytes;
};

template <unsigned kRows>
Variant variant() {
  return {advance_state<kRows>, size_t{kRows} * kTeamLanes, kTeams * sizeof(PreparedToken<kRows>)};
}

Variant variant_for(const DeltaRuleShape& shape) {
  const std::array all{variant<kFewRows>(), variant<16>(), variant<32>()};
  for (const Variant& candidate : all) {
    if (shape.key_size <= candidate.key_size) return candidate;
  }
  throw Error("CUDA: linear attention keys of size {} are over the limit of {}; use --device cpu",
              shape.key_size, all.back().key_size);
}

}  // namespace

size_t CudaDevice::delta_rule_state_bytes(const DeltaRuleShape& shape) const {
  return shape.value_heads * variant_for(shape).key_size *
         round_up(shape.value_size, kBlockColumns) * sizeof(float);
}

void CudaDevice::delta_rule(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs,
                            SequenceBatch sequences, Rows out) {
  const Variant chosen = variant_for(shape);
  const dim3 blocks(ceil_div(shape.value_size, kBlockColumns), shape.value_heads, sequences.size());
  launch(chosen.kernel, {blocks, kThreads, chosen.shared_bytes}, shape, inputs,
         list_recurrent(*this, sequences), out);
}

}  // namespace spillway::cuda
