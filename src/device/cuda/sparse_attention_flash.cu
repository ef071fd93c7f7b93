#include <algorithm>
#include <array>

#include "device/cuda/flash_steps.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/sparse_attention.cuh"

// Flash attention over gathered entries. A tile in shared memory is both keys and values for 32
// heads, and the next one arrives meanwhile. Entries are too wide for one warp, so four share 16
// heads: each has a quarter of the queries in its registers, and sums a quarter of the values.
namespace spillway::cuda {
namespace {

constexpr unsigned kColumnWarps = 4;
constexpr unsigned kWarps = 2 * kColumnWarps;
constexpr unsigned kThreads = kWarps * kWarpSize;
constexpr unsigned kBlockHeads = kWarps / kColumnWarps * kWarpQueries;

// Entries are padded to kWidth.
template <unsigned kPaddedWidth>
struct EntryTiling {
  static constexpr unsigned kWidth = kPaddedWidth;
  static constexpr unsigned kWarpWidth = kWidth / kColumnWarps;
  static constexpr unsigned kWarpColumns =
      std::min<size_t>(kWidth, kMaxFlashValueWidth) / kColumnWarps;

  // With 16 bytes to spare, the eight rows of a matrix lie in different banks.
  using Row = std::array<uint32_t, kWidth / 2 + 4>;
  struct Shared {
    std::array<std::array<Row, kTileKeys>, 2> tiles;
    // Each warp's part of the scores, by lane.
    std::array<std::array<std::array<float4, kWarpSize>, kTileKeys / 8>, kWarps> scores;
  };
  static_assert(sizeof(Shared) <= Grid::kMaxSharedBytes);

  using Queries = std::array<uint4, kWarpWidth / 16>;
  using Sums = std::array<float4, kWarpColumns / 8>;
};

// As mma_f16 takes them. The last head stands in for those that do not exist.
template <typename T>
__device__ auto load_queries(const Heads& heads, unsigned token, unsigned upper_head,
                             unsigned first_column) {
  const float* upper = heads.at(token * heads.group + min(upper_head, heads.group - 1));
  const float* lower = heads.at(token * heads.group + min(upper_head + 8, heads.group - 1));
  const auto pair = [&](const float* head, unsigned column) {
    const float2 values = load_pair(head, column, heads.size);
    return pack_f16(values.x, values.y);
  };
  typename T::Queries queries;
#pragma unroll
  for (unsigned i = 0; i < T::kWarpWidth / 16; ++i) {
    const unsigned column = first_column + 16 * i + threadIdx.x % 4 * 2;
    queries[i] = {pair(upper, column), pair(lower, column), pair(upper, column + 8),
                  pair(lower, column + 8)};
  }
  return queries;
}

// Starts copying a tile, if there is one. From `end` on it gets zeros.
template <typename T>
__device__ void start_tile(const SparseAttentionCall& call, const TokenEntries& entries,
                           unsigned first, unsigned end, typename T::Row* to) {
  if (first >= end) return;
  constexpr unsigned kRowThreads = kThreads / kTileKeys;
  const unsigned row = threadIdx.x / kRowThreads;
  const auto* from = call.entry<uint16_t>(entries, min(first + row, end - 1));
#pragma unroll
  for (unsigned start = 0; start < T::kWidth; start += 8 * kRowThreads) {
    const unsigned column = start + threadIdx.x % kRowThreads * 8;
    const bool valid = first + row < end && column < call.queries.size;
    copy_async(&to[row][column / 2], from + (valid ? column : 0), valid);
  }
  commit_copies();
}

// The whole block must call it. Warps with the same heads get the same bits.
template <typename T>
__device__ Scores add_up(const Scores& part, typename T::Shared& shared) {
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (unsigned i = 0; i < kTileKeys / 8; ++i) shared.scores[warp][i][lane] = part[i];
  __syncthreads();
  Scores scores{};
#pragma unroll
  for (unsigned other = 0; other < kColumnWarps; ++other) {
#pragma unroll
    for (unsigned i = 0; i < kTileKeys / 8; ++i) {
      const float4 more = shared.scores[warp - warp % kColumnWarps + other][i][lane];
      scores[i] = {scores[i].x + more.x, scores[i].y + more.y, scores[i].z + more.z,
                   scores[i].w + more.w};
    }
  }
  return scores;
}

template <typename T, float float4::* kEven, float float4::* kOdd>
__device__ void write_head(const SparseAttentionCall& call, unsigned token, unsigned head,
                           Softmax softmax, const typename T::Sums& sums, unsigned first_column) {
  softmax.total = warp_sum<4>(softmax.total);
  if (head >= call.queries.group) return;
  const unsigned column = first_column + threadIdx.x % 4 * 2;
  store_sums<T, kEven, kOdd>(sums, call.finish(token, head, softmax, column == 0), column,
                             call.splits.out.size);
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 1)
    sparse_attention_on_tensor_cores(const __grid_constant__ SparseAttentionCall call) {
  follow_earlier_kernels();
  auto& shared = *shared_memory<typename T::Shared>();
  const auto [token, block_head] = block_place(call, kBlockHeads);
  const unsigned quarter = threadIdx.x / kWarpSize % kColumnWarps;
  const unsigned warp_head = block_head + threadIdx.x / kWarpSize / kColumnWarps * kWarpQueries;
  const unsigned upper_head = warp_head + threadIdx.x % kWarpSize / 4;
  const bool idle = warp_head >= call.queries.group;
  const TokenEntries entries = call.entries_of(token);
  const unsigned end = call.splits.end_key(entries.count);

  start_tile<T>(call, entries, call.splits.first_key(), end, shared.tiles[0].data());
  const auto queries = load_queries<T>(call.queries, token, upper_head, quarter * T::kWarpWidth);
  typename T::Sums sums{};
  Softmax upper;
  Softmax lower;
  for (unsigned first = call.splits.first_key(), turn = 0; first < end;
       first += kTileKeys, turn ^= 1) {
    wait_for_copies<0>();
    __syncthreads();
    start_tile<T>(call, entries, first + kTileKeys, end, shared.tiles[turn ^ 1].data());
    const typename T::Row* tile = shared.tiles[turn].data();
    Scores weights{};
    if (!idle) {
#pragma unroll
      for (unsigned i = 0; i < T::kWarpWidth / 16; ++i) {
        add_scores<T>(weights, queries[i], tile, quarter * T::kWarpWidth + 16 * i);
      }
    }
    weights = add_up<T>(weights, shared);
    if (idle) continue;
    const float up = weigh<&float4::x, &float4::y>(weights, call.scale(), first, end, upper);
    const float low = weigh<&float4::z, &float4::w>(weights, call.scale(), first, end, lower);
    rescale<T>(sums, up, low);
    add_values<T>(sums, weights, tile, quarter * T::kWarpColumns);
  }
  const unsigned first_column = quarter * T::kWarpColumns;
  write_head<T, &float4::x, &float4::y>(call, token, upper_head, upper, sums, first_column);
  write_head<T, &float4::z, &float4::w>(call, token, upper_head + 8, lower, sums, first_column);
}

template <unsigned kWidth>
SparseAttentionKernel kernel() {
  using T = EntryTiling<kWidth>;
  return {sparse_attention_on_tensor_cores<T>, kBlockHeads, kThreads, sizeof(typename T::Shared),
          1};
}

}  // namespace

SparseAttentionKernel flash_sparse_kernel(size_t width) {
  if (width <= 128) return kernel<128>();
  return width <= 512 ? kernel<512>() : kernel<kMaxFlashEntryWidth>();
}

}  // namespace spillway::cuda
