#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "device/cuda/activations.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/delta_steps.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/sequences.cuh"

// A decode step of a Gated DeltaNet layer in one kernel. A block has a whole value head, since the
// norm needs that, and so does the work of several of the delta rule's own blocks.
namespace spillway::cuda {
namespace {

using namespace delta;

constexpr unsigned kMaxSize = 128;  // of keys and values
constexpr unsigned kMaxTaps = 4;
constexpr unsigned kMaxParts = kMaxSize / kBlockColumns;
constexpr unsigned kMaxThreads = kMaxParts * kThreads;

template <unsigned kRows>
struct Shared {
  std::array<PreparedToken<kRows>, kMaxParts> tokens;
  // The head's query, key and value channels.
  std::array<float, size_t{3} * kMaxSize> convolved;
  std::array<std::array<float, size_t{3} * kMaxSize>, kMaxTaps - 1> next_tail;
  std::array<float, kMaxThreads / kWarpSize> squares;
  bool is_last;
};

// Where the head's i-th channel lies among all.
__device__ unsigned channel_of(const DeltaRuleShape& shape, unsigned key_head, unsigned i) {
  const auto keys = static_cast<unsigned>(shape.key_size);
  const auto key_width = static_cast<unsigned>(shape.key_width());
  if (i < keys) return key_head * keys + i;
  if (i < 2 * keys) return key_width + key_head * keys + i - keys;
  return 2 * key_width + blockIdx.x * static_cast<unsigned>(shape.value_size) + i - 2 * keys;
}

template <unsigned kRows>
__device__ void convolve_channel(const GatedDelta& layer, const float* x, const float* tail,
                                 unsigned channel, unsigned i, Shared<kRows>& shared) {
  const auto taps = static_cast<unsigned>(layer.convolution.taps);
  const auto channels = static_cast<unsigned>(layer.inputs.qkv.width);
  std::array<float, kMaxTaps> inputs;
  std::array<float, kMaxTaps> weights;
#pragma unroll
  for (unsigned tap = 0; tap < kMaxTaps; ++tap) {
    const unsigned at = tap * channels + channel;
    inputs[tap] = *(tap + 1 < taps ? tail + at : x + channel);
    weights[tap] = tap < taps ? layer.convolution.weights[at] : 0;
  }
  float sum = 0;
#pragma unroll
  for (unsigned tap = 0; tap < kMaxTaps; ++tap) {
    if (tap < taps) sum += inputs[tap] * weights[tap];
    if (tap > 0) shared.next_tail[tap - 1][i] = inputs[tap];
  }
  shared.convolved[i] = silu(sum);
}

// Block (x, y) has value head x of sequence y.
template <unsigned kRows>
__global__ void __launch_bounds__(kMaxThreads)
    step_gated_delta(const __grid_constant__ GatedDelta layer,
                     const __grid_constant__ RecurrentSequences sequences, unsigned* counters,
                     Rows out) {
  const DeltaRuleShape& shape = layer.shape;
  const auto keys = static_cast<unsigned>(shape.key_size);
  const auto values = static_cast<unsigned>(shape.value_size);
  const unsigned own_channels = 2 * keys + values;
  const unsigned head = blockIdx.x;
  const unsigned key_head = shape.key_head_of(head);
  const unsigned part = threadIdx.x / kThreads;
  const unsigned team = threadIdx.x % kThreads / kTeamLanes;
  const unsigned lane = threadIdx.x % kTeamLanes;
  const unsigned column = part * kBlockColumns + 2 * team + lane / (kTeamLanes / 2);
  const bool writes = lane % (kTeamLanes / 2) == 0 && column < values;
  auto& shared = *shared_memory<Shared<kRows>>();

  const RecurrentSequence sequence = sequences[blockIdx.y];
  float* tail = sequence.state;
  float2* state = reinterpret_cast<float2*>(tail + layer.rule_state_at) +
                  (size_t{head} * blockDim.x + size_t{part} * kThreads) * kRows +
                  threadIdx.x % kThreads;
  if (threadIdx.x % kThreads == 0) prefetch_to_l2(state, sizeof(float2) * kRows * kThreads);
  if (threadIdx.x < 3 * layer.convolution.taps) {
    const unsigned piece = threadIdx.x % 3;
    const unsigned at =
        threadIdx.x / 3 * layer.inputs.qkv.width + channel_of(shape, key_head, piece * keys);
    const uint32_t bytes = (piece < 2 ? keys : values) * sizeof(float);
    prefetch_to_l2(layer.convolution.weights + at, bytes);
    if (threadIdx.x / 3 + 1 < layer.convolution.taps) prefetch_to_l2(tail + at, bytes);
  }
  const float norm_weight = writes && layer.norm.weight ? layer.norm.weight[column] : 1;
  const float decay_rate = layer.inputs.decay_rate[head];
  const float time_bias = layer.inputs.time_bias[head];
  follow_earlier_kernels();

  const unsigned row = sequence.first_row;
  const float time_step = layer.inputs.time_step.row(row)[head];
  const float strength = layer.inputs.strength.row(row)[head];
  const float gate = writes ? layer.gates.row(row)[head * values + column] : 0;
  for (unsigned i = threadIdx.x; i < own_channels; i += blockDim.x) {
    convolve_channel(layer, layer.inputs.qkv.row(row), tail, channel_of(shape, key_head, i), i,
                     shared);
  }
  Cells<kRows> cells;
#pragma unroll
  for (size_t i = 0; i < kRows; ++i) cells[i] = state[i * kThreads];
  __syncthreads();

  // Value heads share their keys' channels, whose tail the last of them to have read it replaces.
  const unsigned sharers = shape.value_heads / shape.key_heads;
  unsigned arrival = 0;
  if (threadIdx.x == blockDim.x - 1) {
    arrival = atomicInc(counters + blockIdx.y * shape.key_heads + key_head, sharers - 1);
  }
  if (threadIdx.x % kThreads < kWarpSize) {
    const float* vectors = shared.convolved.data();
    const unsigned skipped = part * kBlockColumns;
    const RawToken<kRows> raw{
        load_share<kRows>(vectors, keys, lane), load_share<kRows>(vectors + keys, keys, lane),
        load_share<kValuesPerLane>(vectors + (2 * keys + skipped), values - skipped, lane),
        time_step, strength};
    // The warp's four teams write the same numbers.
    prepare(raw, rsqrtf(static_cast<float>(keys)), decay_rate, time_bias, lane,
            shared.tokens[part]);
  }
  __syncthreads();

  const float result = take_in<kRows>(cells, shared.tokens[part], team, lane);
  const float squares = warp_sum(writes ? result * result : 0);
  if (threadIdx.x % kWarpSize == 0) shared.squares[threadIdx.x / kWarpSize] = squares;
  if (threadIdx.x == blockDim.x - 1) shared.is_last = arrival == sharers - 1;
  __syncthreads();

  const unsigned warp = threadIdx.x % kWarpSize;
  const float total = warp_sum(warp < blockDim.x / kWarpSize ? shared.squares[warp] : 0);
  if (writes) {
    const float factor = rsqrtf(total / static_cast<float>(values) + layer.norm.epsilon);
    out.row(row)[head * values + column] = result * norm_weight * factor * silu(gate);
  }
#pragma unroll
  for (size_t i = 0; i < kRows; ++i) state[i * kThreads] = cells[i];
  for (unsigned i = (shared.is_last ? 0 : 2 * keys) + threadIdx.x; i < own_channels;
       i += blockDim.x) {
    for (unsigned tap = 0; tap + 1 < layer.convolution.taps; ++tap) {
      tail[tap * layer.inputs.qkv.width + channel_of(shape, key_head, i)] =
          shared.next_tail[tap][i];
    }
  }
}

template <unsigned kRows>
void launch_step(CudaDevice& device, const GatedDelta& layer, SequenceBatch sequences, Rows out) {
  const unsigned threads = ceil_div(layer.shape.value_size, kBlockColumns) * kThreads;
  device.launch(step_gated_delta<kRows>,
                {dim3(layer.shape.value_heads, sequences.size()), threads, sizeof(Shared<kRows>)},
                layer, list_recurrent(device, sequences), device.counters(), out);
}

}  // namespace

void CudaDevice::gated_delta(const GatedDelta& layer, SequenceBatch sequences, Rows out) {
  const DeltaRuleShape& shape = layer.shape;
  const bool decodes =
      std::ranges::all_of(sequences, [](const auto& some) { return some.count == 1; });
  if (!decodes || std::max(shape.key_size, shape.value_size) > kMaxSize ||
      layer.convolution.taps > kMaxTaps || sequences.size() * shape.key_heads > kCounters) {
    Device::gated_delta(layer, sequences, out);
  } else if (shape.key_size <= size_t{kFewRows} * kTeamLanes) {
    launch_step<kFewRows>(*this, layer, sequences, out);
  } else {
    launch_step<kMaxSize / kTeamLanes>(*this, layer, sequences, out);
  }
}

}  // namespace spillway::cuda
