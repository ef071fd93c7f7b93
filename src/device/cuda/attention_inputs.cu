#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "device/cuda/attention_call.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/rope.cuh"
#include "device/cuda/warp.cuh"

// All that comes before attention, in one kernel: the heads' norms, RoPE, and the store of keys and
// values. A warp takes one head of one token, and has all of its loads under way at once.
namespace spillway::cuda {
namespace {

constexpr unsigned kWarps = 4;

__device__ void narrow(float2 pair, uint32_t* to) { *to = pack_f16(pair.x, pair.y); }
__device__ void narrow(float2 pair, float2* to) { *to = pair; }

template <typename Pair>
__device__ void store_pairs(const float* head, Pair* to, unsigned pairs) {
  for (unsigned pair = threadIdx.x % kWarpSize; pair < pairs; pair += kWarpSize) {
    narrow(reinterpret_cast<const float2*>(head)[pair], to + pair);
  }
}

// A lane takes one value of each group.
__device__ void store_codes(const float* head, char2* to, uint16_t* scales, unsigned groups) {
  static_assert(kKvGroup == kWarpSize);
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll 8
  for (unsigned group = 0; group < groups; ++group) {
    const float value = head[group * kWarpSize + lane];
    const float peak = warp_max(std::isnan(value) ? INFINITY : fabsf(value));
    const uint32_t scale = pack_f16(peak / kKvPeakCode, 0);
    const float code = fminf(fmaxf(rintf(value / unpack_f16(scale).x), INT8_MIN), INT8_MAX);
    reinterpret_cast<int8_t*>(to)[group * kWarpSize + lane] = static_cast<int8_t>(code);
    if (lane == 0) scales[group] = scale;
  }
}

// Leaves a head in `to`, padded with zeros. A lane takes kColumns of its columns.
template <unsigned kColumns>
__device__ void load_head(const float* from, unsigned size, const std::optional<Norm>& norm,
                          const Rope& rope, bool rotates, const LaunchSequence& sequence,
                          float* to) {
  const unsigned lane = threadIdx.x % kWarpSize;
  const auto load = [&]<size_t kCount>(std::array<float, kCount>& values, const float* row,
                                       unsigned count, float otherwise) {
#pragma unroll
    for (unsigned i = 0; i < kCount; ++i) {
      values[i] = i * kWarpSize + lane < count ? row[i * kWarpSize + lane] : otherwise;
    }
  };
  const bool normalizes = rotates && norm;
  const unsigned pairs = rotates ? rope.pairs : 0;
  std::array<float, kColumns> weights;
  std::array<float, kColumns / 2> frequencies;
  std::array<float, kColumns> values;
  load(weights, normalizes ? norm->weight : nullptr, normalizes && norm->weight ? size : 0, 1);
  load(frequencies, rope.frequencies, pairs, 0);
  follow_earlier_kernels();
  load(values, from, size, 0);

  float factor = 1;
  if (normalizes) {
    float squares = 0;
#pragma unroll
    for (const float value : values) squares += value * value;
    factor = rsqrtf(warp_sum(squares) / static_cast<float>(size) + norm->epsilon);
  }
#pragma unroll
  for (unsigned i = 0; i < kColumns; ++i)
    to[i * kWarpSize + lane] = values[i] * weights[i] * factor;
  __syncwarp();
#pragma unroll
  for (unsigned i = 0; i < kColumns / 2; ++i) {
    const unsigned pair = i * kWarpSize + lane;
    if (pair < pairs) rotate_pair(to, pair, frequencies[i], rope, sequence, blockIdx.x);
  }
  __syncwarp();
}

// Blocks (x, any y) take token x. Their warps take each kv head's key and value, and then the
// queries.
template <unsigned kColumns>
__global__ void __launch_bounds__(kWarps* kWarpSize)
    prepare_heads(const __grid_constant__ AttentionCall call,
                  const __grid_constant__ AttentionInputs inputs, unsigned kv_heads,
                  unsigned query_heads) {
  const unsigned token = blockIdx.x;
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned index = blockIdx.y * kWarps + warp;
  if (index >= 2 * kv_heads + query_heads) {
    follow_earlier_kernels();
    return;
  }
  const unsigned size = call.queries.size;
  const LaunchSequence sequence = call.sequences.of_row(token);
  const bool is_query = index >= 2 * kv_heads;
  const bool is_value = !is_query && index % 2 == 1;
  const unsigned head = is_query ? index - 2 * kv_heads : index / 2;
  const float* from =
      is_query ? inputs.query_heads.row(size_t{token} * query_heads + head)
               : (is_value ? inputs.values : inputs.keys).row(token) + size_t{head} * size;
  float* ready = shared_memory<float>() + size_t{warp} * kColumns * kWarpSize;
  load_head<kColumns>(from, size, is_query ? inputs.query_norm : inputs.key_norm, inputs.rope,
                      !is_value, sequence, ready);

  if (is_query) {
    float* to = inputs.queries.row(token) + size_t{head} * size;
    for (unsigned column = threadIdx.x % kWarpSize; column < size; column += kWarpSize) {
      to[column] = ready[column];
    }
    return;
  }
  const KvCache& cache = call.cache;
  const KvCache::Part part = is_value ? KvCache::kValues : KvCache::kKeys;
  const unsigned position = sequence.position_of(token);
  if (cache.layout.format == KvCache::kInt8) {
    store_codes(ready, cache.at<char2>(sequence, head, part, position),
                cache.scales_at(sequence, head, part, position), cache.groups());
  } else if (cache.layout.format == KvCache::kF32) {
    store_pairs(ready, cache.at<float2>(sequence, head, part, position), cache.layout.pairs);
  } else {
    store_pairs(ready, cache.at<uint32_t>(sequence, head, part, position), cache.layout.pairs);
  }
}

}  // namespace

void prepare_attention(CudaDevice& device, const AttentionShape& shape, const AttentionCall& call,
                       const AttentionInputs& inputs) {
  constexpr size_t kFew = kMaxFlashHeadSize / kWarpSize;
  constexpr size_t kMany = kMaxHeadSize / kWarpSize;
  const size_t columns = shape.head_size <= kMaxFlashHeadSize ? kFew : kMany;
  const size_t query_heads = inputs.query_heads.count > 0 ? shape.heads : 0;
  const dim3 blocks(inputs.keys.count, ceil_div(2 * shape.kv_heads + query_heads, kWarps));
  device.launch(columns == kFew ? prepare_heads<kFew> : prepare_heads<kMany>,
                {blocks, kWarps * kWarpSize, kWarps * columns * kWarpSize * sizeof(float)}, call,
                inputs, shape.kv_heads, query_heads);
}

}  // namespace spillway::cuda
