#include <array>
#include <cmath>
#include <type_traits>

#include "device/cuda/attention_call.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr unsigned kWarps = 8;
constexpr unsigned kResidentBlocks = 2;
static_assert(kTileKeys == kWarpSize);

__device__ float2 widen(uint32_t pair) { return unpack_f16(pair); }
__device__ float2 widen(float2 pair) { return pair; }
__device__ float2 widen(char2 pair) {
  return {static_cast<float>(pair.x), static_cast<float>(pair.y)};
}

// Keys or values of this block's kv head, from one position to the end of its page.
template <typename Pair>
struct Stored {
  static constexpr bool kScaled = std::is_same_v<Pair, char2>;

  const Pair* pairs;
  const uint16_t* scales;

  __device__ Stored(const KvCache& cache, const LaunchSequence& sequence, KvCache::Part part,
                    unsigned position)
      : pairs(cache.at<Pair>(sequence, blockIdx.y, part, position)),
        scales(kScaled ? cache.scales_at(sequence, blockIdx.y, part, position) : nullptr) {}

  // What `pair`, from the group of pairs[index], stands for.
  __device__ float2 value(Pair pair, unsigned index) const {
    const float scale = kScaled ? unpack_f16(scales[index / KvCache::kGroupPairs]).x : 1;
    const float2 wide = widen(pair);
    return {wide.x * scale, wide.y * scale};
  }
};

// What a warp keeps in shared memory: its query, its sums, and a tile's weights.
constexpr size_t warp_floats(size_t pairs) { return 4 * pairs + kTileKeys; }

template <typename Pair>
__device__ float dot(const float2* query, const Stored<Pair>& key, unsigned pairs) {
  constexpr unsigned kPairs = 16 / sizeof(Pair);
  struct alignas(16) Load {
    std::array<Pair, kPairs> pairs;
  };
  float2 sums{};
  for (unsigned first = 0; first < pairs; first += kPairs) {
    const Load load = *reinterpret_cast<const Load*>(key.pairs + first);
#pragma unroll
    for (unsigned i = 0; i < kPairs; ++i) {
      const float2 pair = key.value(load.pairs[i], first);
      sums.x += pair.x * query[first + i].x;
      sums.y += pair.y * query[first + i].y;
    }
  }
  return sums.x + sums.y;
}

// A warp for each query. Its lanes take a key each for the scores, and then columns for the sums.
// A block's warps read the same keys and values, which they share through the L1 cache.
template <typename Pair>
__global__ void __launch_bounds__(kWarps* kWarpSize, kResidentBlocks)
    attend_plainly(const __grid_constant__ AttentionCall call) {
  follow_earlier_kernels();
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned lane = threadIdx.x % kWarpSize;
  const LaunchSequence sequence = call.sequences.of_block(blockIdx.x);
  const unsigned index = call.first_query(sequence, blockIdx.x, kWarps) + warp;
  if (index >= call.end_query(sequence)) return;
  const unsigned pairs = call.cache.layout.pairs;
  auto* query = reinterpret_cast<float2*>(shared_memory<float>() + warp * warp_floats(pairs));
  float2* sums = query + pairs;
  auto* weights = reinterpret_cast<float*>(sums + pairs);

  const float* given = call.queries.at(index);
  for (unsigned pair = lane; pair < pairs; pair += kWarpSize) {
    query[pair] = load_pair(given, 2 * pair, call.queries.size);
    sums[pair] = {};
  }
  __syncwarp();

  Softmax softmax;
  const unsigned end = call.end_key(sequence, index);
  for (unsigned first = call.splits.first_key(); first < end; first += kTileKeys) {
    const unsigned count = min(end - first, kTileKeys);
    const Stored<Pair> key(call.cache, sequence, KvCache::kKeys, first + lane);
    const float score = lane < count ? dot(query, key, pairs) * call.scale : -INFINITY;
    const float factor = softmax.raise_to(warp_max(score));
    __syncwarp();
    weights[lane] = exp2f(score - softmax.level);
    softmax.total += weights[lane];
    __syncwarp();

    const Stored<Pair> values(call.cache, sequence, KvCache::kValues, first);
    for (unsigned pair = lane; pair < pairs; pair += kWarpSize) {
      float2 sum{};
#pragma unroll 8
      for (unsigned i = 0; i < count; ++i) {
        const float2 value = values.value(values.pairs[i * pairs + pair], i * pairs + pair);
        sum.x += weights[i] * value.x;
        sum.y += weights[i] * value.y;
      }
      sums[pair] = {sums[pair].x * factor + sum.x, sums[pair].y * factor + sum.y};
    }
  }

  softmax.total = warp_sum(softmax.total);
  const auto [to, factor] = call.splits.finish(index, softmax, lane == 0);
  const float* gates = call.splits.gates_unless_merged(index);
  for (unsigned pair = lane; pair < pairs; pair += kWarpSize) {
    const float2 sum = gates ? gated(sums[pair], gates, 2 * pair, call.queries.size) : sums[pair];
    store_pair(to, 2 * pair, call.queries.size, {sum.x * factor, sum.y * factor});
  }
}

}  // namespace

AttentionKernel plain_attention_kernel(const KvCache::Layout& layout) {
  const std::array by_format{attend_plainly<uint32_t>, attend_plainly<float2>,
                             attend_plainly<char2>};
  return {by_format[layout.format], kWarps, kWarps * kWarpSize,
          kWarps * warp_floats(layout.pairs) * sizeof(float), kResidentBlocks};
}

}  // namespace spillway::cuda
