#include <array>

#include "base/arithmetic.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/sequences.cuh"
#include "device/cuda/warp.cuh"

// The columns of a head's [key, value] state never meet. A team of eight lanes keeps two of them in
// registers while it takes in every token, lane l having rows l, l + 8 and so on: kRows in all.
// A block works through the tokens in batches, of which each team prepares one token for them all.
namespace spillway::cuda {
namespace {

constexpr unsigned kTeamLanes = 8;
constexpr unsigned kTeams = 16;
constexpr unsigned kThreads = kTeams * kTeamLanes;
constexpr unsigned kBlockColumns = 2 * kTeams;
constexpr unsigned kValuesPerLane = kBlockColumns / kTeamLanes;

// A lane's rows of a key or query, and of the state.
template <unsigned kRows>
using Share = std::array<float, kRows>;
template <unsigned kRows>
using Cells = std::array<float2, kRows>;

// A whole key or query in shared memory, where a team reads four rows a lane with no bank conflict.
template <unsigned kRows>
class SharedVector {
 public:
  __device__ void store(unsigned lane, const Share<kRows>& share, float factor) {
#pragma unroll
    for (unsigned i = 0; i < kRows; i += 4) {
      fours_[i / 4][lane] = {share[i] * factor, share[i + 1] * factor, share[i + 2] * factor,
                             share[i + 3] * factor};
    }
  }

  __device__ Share<kRows> load(unsigned lane) const {
    Share<kRows> share;
#pragma unroll
    for (unsigned i = 0; i < kRows; i += 4) {
      const float4 four = fours_[i / 4][lane];
      share[i] = four.x;
      share[i + 1] = four.y;
      share[i + 2] = four.z;
      share[i + 3] = four.w;
    }
    return share;
  }

 private:
  std::array<std::array<float4, kTeamLanes>, kRows / 4> fours_;
};

template <unsigned kRows>
struct PreparedToken {
  SharedVector<kRows> query;
  SharedVector<kRows> key;
  std::array<float, kBlockColumns> values;
  float decay;
  float beta;
};

// A lane's part of a token's inputs.
template <unsigned kRows>
struct RawToken {
  Share<kRows> query;
  Share<kRows> key;
  Share<kValuesPerLane> values;
  float time_step;
  float strength;
};

// Zeros from `size` on.
template <unsigned kRows>
__device__ Share<kRows> load_share(const float* vector, unsigned size, unsigned lane) {
  Share<kRows> share;
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) {
    share[i] = i * kTeamLanes + lane < size ? vector[i * kTeamLanes + lane] : 0;
  }
  return share;
}

template <unsigned kRows>
__device__ float inverse_length(const Share<kRows>& share) {
  float squares = 0;
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) squares += share[i] * share[i];
  return rsqrtf(warp_sum<kTeamLanes>(squares) + 1e-6F);
}

// A lane's part of cells^T vector. Two sums for each column halve the chain of dependent steps.
template <unsigned kRows>
__device__ float2 project(const Cells<kRows>& cells, const Share<kRows>& vector) {
  std::array<float2, 2> sums{};
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) {
    sums[i % 2].x += cells[i].x * vector[i];
    sums[i % 2].y += cells[i].y * vector[i];
  }
  return {sums[0].x + sums[1].x, sums[0].y + sums[1].y};
}

// Takes in one token. The low half of a team gets its first column's result, the high the second's.
template <unsigned kRows>
__device__ float take_in(Cells<kRows>& cells, const PreparedToken<kRows>& token, unsigned team,
                         unsigned lane) {
  const Share<kRows> key = token.key.load(lane);
  const float decay = token.decay;
  const float2 part = project<kRows>(cells, key);
  // The decay is applied to the sums, so that the cells can be decayed while those are under way.
  const float2 delta{
      token.beta * (token.values[2 * team] - decay * warp_sum<kTeamLanes>(part.x)),
      token.beta * (token.values[2 * team + 1] - decay * warp_sum<kTeamLanes>(part.y))};
#pragma unroll
  for (unsigned i = 0; i < kRows; ++i) {
    cells[i] = {fmaf(key[i], delta.x, decay * cells[i].x),
                fmaf(key[i], delta.y, decay * cells[i].y)};
  }
  const float2 result = project<kRows>(cells, token.query.load(lane));
  constexpr unsigned kHalf = kTeamLanes / 2;
  const float theirs = __shfl_xor_sync(kAllLanes, lane < kHalf ? result.y : result.x, kHalf);
  return warp_sum<kHalf>((lane < kHalf ? result.x : result.y) + theirs);
}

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
  const auto prepare = [&](const RawToken<kRows>& raw, PreparedToken<kRows>& token) {
    token.query.store(lane, raw.query, inverse_length<kRows>(raw.query) * query_scale);
    token.key.store(lane, raw.key, inverse_length<kRows>(raw.key));
#pragma unroll
    for (unsigned i = 0; i < kValuesPerLane; ++i)
      token.values[i * kTeamLanes + lane] = raw.values[i];
    if (lane != 0) return;
    token.decay = expf(decay_rate * softplus(raw.time_step + time_bias));
    token.beta = sigmoid(raw.strength);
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
    prepare(next, batch[team]);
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
  const std::array all{variant<4>(), variant<16>(), variant<32>()};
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
