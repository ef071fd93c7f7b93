#include <array>

#include "base/arithmetic.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/delta_steps.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/sequences.cuh"
#include "device/cuda/warp.cuh"

// A block works through the tokens in batches. Half its warps hold the state and take in a batch,
// while each team of the others prepares one token of the next.
namespace spillway::cuda {
namespace {

using namespace delta;

// Up to this many take less time than an early start saves.
constexpr size_t kFewTokens = 16;
constexpr unsigned kWarpTeams = kWarpSize / kTeamLanes;

template <unsigned kRows>
struct Batch {
  std::array<PreparedToken<kRows>, kTeams> tokens;
  // For each two tokens, the first's key times its own query and times the second's key.
  std::array<std::array<float, 2>, kTeams / 2> overlaps;
};

// A team fetches its token of a batch, and stores it once it has arrived.
template <unsigned kRows>
class Preparer {
 public:
  __device__ Preparer(const DeltaRuleShape& shape, const DeltaRuleInputs& inputs,
                      const RecurrentSequence& sequence)
      : shape_(shape),
        inputs_(inputs),
        sequence_(sequence),
        query_at_(shape.key_head_of(blockIdx.y) * shape.key_size) {}

  __device__ RawToken<kRows> fetch(unsigned first) const {
    const unsigned token = sequence_.first_row + min(first + team(), sequence_.count - 1);
    const float* row = inputs_.qkv.row(token);
    const unsigned skipped = blockIdx.x * kBlockColumns;
    const float* values = row + 2 * shape_.key_width() + blockIdx.y * shape_.value_size;
    return {load_share<kRows>(row + query_at_, shape_.key_size, lane()),
            load_share<kRows>(row + shape_.key_width() + query_at_, shape_.key_size, lane()),
            load_share<kValuesPerLane>(values + skipped, shape_.value_size - skipped, lane()),
            inputs_.time_step.row(token)[blockIdx.y], inputs_.strength.row(token)[blockIdx.y]};
  }

  __device__ void store(const RawToken<kRows>& raw, unsigned first, Batch<kRows>& batch) const {
    PreparedToken<kRows>& token = batch.tokens[team()];
    prepare(raw, rsqrtf(static_cast<float>(shape_.key_size)), inputs_.decay_rate[blockIdx.y],
            inputs_.time_bias[blockIdx.y], lane(), token);
    // A token past the end leaves the state as it is.
    if (lane() == 0 && first + team() >= sequence_.count) {
      token.decay = 1;
      token.beta = 0;
    }
    __syncwarp();
    const Share<kRows> key = batch.tokens[team() / 2 * 2].key.load(lane());
    const Share<kRows> other = (team() % 2 == 0 ? token.query : token.key).load(lane());
    float overlap = 0;
#pragma unroll
    for (unsigned i = 0; i < kRows; ++i) overlap += key[i] * other[i];
    batch.overlaps[team() / 2][team() % 2] = warp_sum<kTeamLanes>(overlap);
  }

 private:
  __device__ static unsigned team() { return threadIdx.x % kThreads / kTeamLanes; }
  __device__ static unsigned lane() { return threadIdx.x % kTeamLanes; }

  const DeltaRuleShape& shape_;
  const DeltaRuleInputs& inputs_;
  const RecurrentSequence& sequence_;
  size_t query_at_;
};

// A team that holds state has every fourth thread of a warp. Neighbours then read the same rows of
// a key, which shared memory serves in half the time.
__device__ unsigned holder_team() {
  return threadIdx.x / kWarpSize * kWarpTeams + threadIdx.x % kWarpTeams;
}
__device__ unsigned holder_lane() { return threadIdx.x % kWarpSize / kWarpTeams; }

__device__ float add_lane(float own, float given, unsigned gap) {
  return own + __shfl_xor_sync(kAllLanes, given, gap * kWarpTeams);
}

__device__ float2 team_sums(float2 parts) {
#pragma unroll
  for (unsigned gap = kTeamLanes / 2; gap > 0; gap /= 2) {
    parts = {add_lane(parts.x, parts.x, gap), add_lane(parts.y, parts.y, gap)};
  }
  return parts;
}

// Takes in two tokens, whose sums over the team are then under way together. Lanes 2i and 2i + 1
// get the result of token i / 2 in the team's column i % 2.
template <unsigned kRows>
__device__ __forceinline__ float take_in_two(Cells<kRows>& cells, const Batch<kRows>& batch,
                                             unsigned pair) {
  const unsigned lane = holder_lane();
  const PreparedToken<kRows>& first = batch.tokens[2 * pair];
  const PreparedToken<kRows>& second = batch.tokens[2 * pair + 1];
  const std::array keys{first.key.load(lane), second.key.load(lane)};
  const std::array recalled{team_sums(project<kRows>(cells, keys[0])),
                            team_sums(project<kRows>(cells, keys[1]))};
  float2 early = project<kRows>(cells, first.query.load(lane));

  const float with_query = batch.overlaps[pair][0];
  const float with_key = batch.overlaps[pair][1];
  // Returns what the keys add to a column, and brings the first token's result up to date.
  const auto solve = [&](unsigned column, float by_first, float by_second,
                         float& result) -> float2 {
    const float delta = first.beta * (first.values[column] - first.decay * by_first);
    result = first.decay * result + with_query / kTeamLanes * delta;
    const float then = second.decay * (first.decay * by_second + with_key * delta);
    return {second.decay * delta, second.beta * (second.values[column] - then)};
  };
  const float2 left = solve(2 * holder_team(), recalled[0].x, recalled[1].x, early.x);
  const float2 right = solve(2 * holder_team() + 1, recalled[0].y, recalled[1].y, early.y);
  const float decay = first.decay * second.decay;
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) {
    cells[i] = {fmaf(keys[1][i], left.y, fmaf(keys[0][i], left.x, decay * cells[i].x)),
                fmaf(keys[1][i], right.y, fmaf(keys[0][i], right.x, decay * cells[i].y))};
  }
  const float2 late = project<kRows>(cells, second.query.load(lane));

  // Each exchange halves the values that a lane has left.
  const auto share = [&](float low, float high, unsigned gap) {
    const bool upper = (lane & gap) != 0;
    return add_lane(upper ? high : low, upper ? low : high, gap);
  };
  const float result = share(share(early.x, late.x, 4), share(early.y, late.y, 4), 2);
  return add_lane(result, result, 1);
}

// Block (x, y, z) has the x-th kBlockColumns columns of value head y of sequence z.
template <unsigned kRows>
__global__ void __launch_bounds__(2 * kThreads, 1)
    advance_state(const __grid_constant__ DeltaRuleShape shape,
                  const __grid_constant__ DeltaRuleInputs inputs,
                  const __grid_constant__ RecurrentSequences sequences, Rows out) {
  follow_earlier_kernels();
  const RecurrentSequence sequence = sequences[blockIdx.z];
  const Preparer<kRows> preparer(shape, inputs, sequence);
  const bool holds = threadIdx.x < kThreads;
  const auto batch_at = [](unsigned first) -> Batch<kRows>& {
    return shared_memory<Batch<kRows>>()[first / kTeams % 2];
  };
  const unsigned lane = holder_lane();
  float2* state = reinterpret_cast<float2*>(sequence.state) +
                  (size_t{blockIdx.y} * gridDim.x + blockIdx.x) * kRows * kThreads +
                  (holder_team() * kTeamLanes + lane);
  const unsigned column = blockIdx.x * kBlockColumns + 2 * holder_team() + lane / 2 % 2;
  const unsigned end = lane % 2 == 0 && column < shape.value_size ? sequence.count : 0;
  float* to = out.row(sequence.first_row + lane / 4) + blockIdx.y * shape.value_size + column;

  Cells<kRows> cells{};
  RawToken<kRows> next{};
  if (holds) {
#pragma unroll
    for (size_t i = 0; i < kRows; ++i) cells[i] = state[i * kThreads];
  } else {
    preparer.store(preparer.fetch(0), 0, batch_at(0));
    next = preparer.fetch(kTeams);
  }
  for (unsigned first = 0; first < sequence.count; first += kTeams) {
    __syncthreads();
    if (holds) {
      const unsigned pairs = (min(sequence.count - first, kTeams) + 1) / 2;
      // Unrolled, two tokens' results are summed while the next are already being taken in. Long
      // keys leave no registers for that.
#pragma unroll(kRows <= 16 ? 2 : 1)
      for (unsigned pair = 0; pair < pairs; ++pair, to += 2 * out.stride) {
        const float result = take_in_two<kRows>(cells, batch_at(first), pair);
        if (first + 2 * pair + lane / 4 < end) *to = result;
      }
    } else if (first + kTeams < sequence.count) {
      preparer.store(next, first + kTeams, batch_at(first + kTeams));
      next = preparer.fetch(first + 2 * kTeams);
    }
  }
  if (!holds) return;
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
  return {advance_state<kRows>, size_t{kRows} * kTeamLanes, 2 * sizeof(Batch<kRows>)};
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
  launch(chosen.kernel, {blocks, 2 * kThreads, chosen.shared_bytes, out.count > kFewTokens}, shape,
         inputs, list_recurrent(*this, sequences), out);
}

}  // namespace spillway::cuda
