#include <array>

#include "device/cuda/attention_call.cuh"
#include "device/cuda/attention_tiles.cuh"
#include "device/cuda/flash_steps.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/warp.cuh"

// Flash attention. A block keeps its queries in shared memory and passes tiles of keys and values
// through it, loading the one while it multiplies by the other. Scores never leave the registers.
namespace spillway::cuda {
namespace {

// Heads are padded to kSize. Warps are a grid: kQueryWarps take different queries, and for each of
// those kColumnWarps find the same scores and sum different columns of the values.
template <unsigned kSizeOfHeads, unsigned kWarpsDown, unsigned kWarpsAcross>
struct Tiling {
  static constexpr unsigned kSize = kSizeOfHeads;
  static constexpr unsigned kQueryWarps = kWarpsDown;
  static constexpr unsigned kColumnWarps = kWarpsAcross;
  static constexpr unsigned kWarps = kQueryWarps * kColumnWarps;
  static constexpr unsigned kThreads = kWarps * kWarpSize;
  static constexpr unsigned kResidentBlocks = kQueryWarps == 1 ? 2 : 1;
  static constexpr unsigned kQueries = kQueryWarps * kWarpQueries;
  static constexpr unsigned kWarpColumns = kSize / kColumnWarps;
  // In pairs. With 16 bytes to spare, the eight rows of a matrix lie in different banks.
  static constexpr unsigned kStride = kSize / 2 + 4;

  using Row = std::array<uint32_t, kStride>;
  struct Shared {
    std::array<Row, kQueries> queries;
    std::array<Row, kTileKeys> keys;
    std::array<Row, kTileKeys> values;
  };
  static_assert(sizeof(Shared) <= Grid::kMaxSharedBytes);

  // As mma_f16 lays them out, eight columns each: x and y are an upper query's, z and w a lower's.
  using Sums = std::array<float4, kWarpColumns / 8>;
};

template <typename T>
__device__ void load_queries(const AttentionCall& call, unsigned first, unsigned end,
                             typename T::Row* to) {
#pragma unroll 4
  for (unsigned i = 0; i < T::kQueries / T::kWarps; ++i) {
    const unsigned row = i * T::kWarps + threadIdx.x / kWarpSize;
    const float* query = call.queries.at(min(first + row, end - 1));
#pragma unroll
    for (unsigned start = 0; start < T::kSize / 2; start += kWarpSize) {
      const unsigned pair = start + threadIdx.x % kWarpSize;
      const float2 values = load_pair(query, 2 * pair, call.queries.size);
      to[row][pair] = pack_f16(values.x, values.y);
    }
  }
}

template <typename T>
__device__ Scores score_tile(const typename T::Row* queries, const typename T::Row* keys) {
  const unsigned lane = threadIdx.x % kWarpSize;
  Scores scores{};
#pragma unroll
  for (unsigned pair = 0; pair < T::kSize / 2; pair += 8) {
    const uint4 a = load_matrices(&queries[lane % 16][pair + lane / 16 * 4]);
    add_scores<T>(scores, a, keys, 2 * pair);
  }
  return scores;
}

template <typename T, float float4::* kEven, float float4::* kOdd>
__device__ void write_query(const AttentionCall& call, unsigned query, unsigned end_query,
                            Softmax softmax, typename T::Sums& sums, unsigned first_column) {
  softmax.total = warp_sum<4>(softmax.total);
  if (query >= end_query) return;
  const unsigned column = first_column + threadIdx.x % 4 * 2;
  // A pass of its own, since a load that follows a store has to wait for its turn.
  if (const float* gates = call.splits.gates_unless_merged(query)) {
#pragma unroll
    for (unsigned i = 0; i < T::kWarpColumns / 8; ++i) {
      const float2 pair =
          gated({sums[i].*kEven, sums[i].*kOdd}, gates, column + 8 * i, call.queries.size);
      sums[i].*kEven = pair.x;
      sums[i].*kOdd = pair.y;
    }
  }
  store_sums<T, kEven, kOdd>(sums, call.splits.finish(query, softmax, column == 0), column,
                             call.queries.size);
}

template <typename T, typename Tile>
__global__ void __launch_bounds__(T::kThreads, T::kResidentBlocks)
    attend_on_tensor_cores(const __grid_constant__ AttentionCall call) {
  auto& shared = *shared_memory<typename T::Shared>();
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned first_column = warp % T::kColumnWarps * T::kWarpColumns;
  const unsigned first_row = warp / T::kColumnWarps * kWarpQueries;
  // The last queries have the most keys, so they start first.
  const unsigned block = gridDim.x - 1 - blockIdx.x;
  const LaunchSequence sequence = call.sequences.of_block(block);
  const unsigned first_query = call.first_query(sequence, block, T::kQueries);
  const unsigned end_query = call.end_query(sequence);
  const unsigned upper_query = first_query + first_row + threadIdx.x % kWarpSize / 4;
  const unsigned lower_query = upper_query + 8;

  const auto end_key = [&](unsigned query) {
    return call.end_key(sequence, min(query, end_query - 1));
  };
  const unsigned block_end = end_key(first_query + T::kQueries - 1);
  const bool idle = first_query + first_row >= end_query;
  const unsigned warp_end = idle ? 0 : end_key(first_query + first_row + kWarpQueries - 1);
  const unsigned upper_end = end_key(upper_query);
  const unsigned lower_end = end_key(lower_query);
  Tile keys(shared.keys.data());
  Tile values(shared.values.data());
  const auto start = [&](KvCache::Part part, unsigned first, Tile& tile) {
    if (first < block_end) tile.start(call.cache, sequence, part, first, block_end);
  };

  follow_earlier_kernels();
  // The first values come with their keys, so that a split of one tile waits for memory only once.
  start(KvCache::kKeys, call.splits.first_key(), keys);
  start(KvCache::kValues, call.splits.first_key(), values);
  load_queries<T>(call, first_query, end_query, shared.queries.data());
  typename T::Sums sums{};
  Softmax upper;
  Softmax lower;
  for (unsigned first = call.splits.first_key(); first < block_end; first += kTileKeys) {
    keys.finish();
    __syncthreads();
    if (first != call.splits.first_key()) start(KvCache::kValues, first, values);
    Scores weights{};
    if (first < warp_end) {
      weights = score_tile<T>(&shared.queries[first_row], shared.keys.data());
      const float up = weigh<&float4::x, &float4::y>(weights, call.scale, first, upper_end, upper);
      const float low = weigh<&float4::z, &float4::w>(weights, call.scale, first, lower_end, lower);
      rescale<T>(sums, up, low);
    }

    values.finish();
    __syncthreads();
    start(KvCache::kKeys, first + kTileKeys, keys);
    if (first < warp_end) add_values<T>(sums, weights, shared.values.data(), first_column);
  }
  write_query<T, &float4::x, &float4::y>(call, upper_query, end_query, upper, sums, first_column);
  write_query<T, &float4::z, &float4::w>(call, lower_query, end_query, lower, sums, first_column);
}

template <typename T>
AttentionKernel kernel(KvCache::Format format) {
  return {format == KvCache::kInt8 ? attend_on_tensor_cores<T, Int8Tile<T>>
                                   : attend_on_tensor_cores<T, F16Tile<T>>,
          T::kQueries, T::kThreads, sizeof(typename T::Shared), T::kResidentBlocks};
}

// A few queries are bound by memory, and want small blocks of which several are loading at once.
template <unsigned kSize>
AttentionKernel kernel_for(size_t queries, KvCache::Format format) {
  return queries <= size_t{2} * kWarpQueries ? kernel<Tiling<kSize, 1, 4>>(format)
                                             : kernel<Tiling<kSize, 8, 1>>(format);
}

}  // namespace

AttentionKernel flash_attention_kernel(size_t head_size, size_t queries, KvCache::Format format) {
  if (head_size <= 64) return kernel_for<64>(queries, format);
  if (head_size <= 128) return kernel_for<128>(queries, format);
  return kernel_for<kMaxFlashHeadSize>(queries, format);
}

}  // namespace spillway::cuda
