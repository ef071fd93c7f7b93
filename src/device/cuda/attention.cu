#include <algorithm>
#include <array>
#include <numbers>

#include "base/arithmetic.h"
#include "device/cuda/attention_call.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"
#include "device/cuda/warp.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kMaxHeadSize = 1024;
constexpr size_t kMaxContext = CudaDevice::kMaxStagedBytes / sizeof(uint8_t*) * kPageTokens;
constexpr unsigned kMergeThreads = 256;
constexpr unsigned kMergeBatch = 8;  // splits that a thread loads at once

__device__ void narrow(float2 pair, uint32_t* to) { *to = pack_f16(pair.x, pair.y); }
__device__ void narrow(float2 pair, float2* to) { *to = pair; }

template <typename Pair>
__global__ void __launch_bounds__(RowSpread::kThreads)
    store_tokens(const __grid_constant__ AttentionCall call, Rows keys, Rows values,
                 RowSpread spread) {
  const size_t token = spread.row();
  if (token >= keys.count) return;
  const size_t head_at = size_t{blockIdx.y} * call.head_size;
  Pair* to_key = call.cache.at<Pair>(blockIdx.y, KvCache::kKeys, call.position + token);
  Pair* to_value = call.cache.at<Pair>(blockIdx.y, KvCache::kValues, call.position + token);
  for (unsigned pair = spread.lane(); pair < call.cache.pairs; pair += spread.lanes()) {
    const float2 key = load_pair(keys.row(token) + head_at, 2 * pair, call.head_size);
    const float2 value = load_pair(values.row(token) + head_at, 2 * pair, call.head_size);
    narrow(key, to_key + pair);
    narrow(value, to_value + pair);
  }
}

// One column of a query's result, over some of the splits.
struct PartialSum {
  Softmax softmax;
  float sum = 0;

  __device__ void add(const PartialSum& other) {
    sum *= softmax.raise_to(other.softmax.level);
    const float factor = exp2f(other.softmax.level - softmax.level);
    softmax.total += other.softmax.total * factor;
    sum += other.sum * factor;
  }
};

// Block (x, y, z) finishes the z-th `columns` columns of query x of kv head y. It has one or more
// threads for each column, which share the splits.
__global__ void __launch_bounds__(kMergeThreads)
    merge_splits(const __grid_constant__ AttentionCall call, unsigned splits, unsigned columns) {
  const unsigned column = blockIdx.z * columns + threadIdx.x % columns;
  const size_t first = (size_t{blockIdx.y} * gridDim.x + blockIdx.x) * splits;
  PartialSum partial;
  for (unsigned start = threadIdx.x / columns * kMergeBatch; start < splits;
       start += blockDim.x / columns * kMergeBatch) {
    std::array<PartialSum, kMergeBatch> batch;
#pragma unroll
    for (unsigned i = 0; i < kMergeBatch; ++i) {
      const size_t at = first + min(start + i, splits - 1);
      batch[i] = {call.split_softmaxes[at],
                  call.split_sums[at * call.head_size + min(column, call.head_size - 1)]};
    }
#pragma unroll
    for (unsigned i = 0; i < kMergeBatch; ++i)
      partial.add(start + i < splits ? batch[i] : PartialSum{});
  }
  auto* partials = shared_memory<PartialSum>();
  partials[threadIdx.x] = partial;
  __syncthreads();
  if (threadIdx.x >= columns || column >= call.head_size) return;
  for (unsigned i = threadIdx.x + columns; i < blockDim.x; i += columns) partial.add(partials[i]);
  call.head(call.out, blockIdx.y, blockIdx.x)[column] = partial.sum / partial.softmax.total;
}

void merge(CudaDevice& device, const AttentionCall& call, size_t kv_heads, size_t splits) {
  const size_t sharers = std::min<size_t>(ceil_div(splits, kMergeBatch), kMergeThreads / kWarpSize);
  const size_t columns =
      std::min(round_up(call.head_size, kWarpSize), round_down(kMergeThreads / sharers, kWarpSize));
  const unsigned threads = sharers * columns;
  const dim3 blocks(call.query_count(), kv_heads, ceil_div(call.head_size, columns));
  device.launch(merge_splits, {blocks, threads, threads * sizeof(PartialSum)}, call, splits,
                columns);
}

// The length of the splits of a context: as many as fill the card once, fit the scratch, and still
// read more than they write.
size_t split_keys(const AttentionKernel& kernel, size_t blocks, size_t context, size_t split_bytes,
                  size_t multiprocessors) {
  const size_t splits = std::min(multiprocessors * kernel.resident_blocks / blocks,
                                 CudaDevice::kScratchBytes / split_bytes);
  const size_t shortest = 2 * size_t{std::max(kernel.block_queries, unsigned{kTileKeys})};
  return std::max(round_up(ceil_div(context, std::max<size_t>(splits, 1)), kTileKeys), shortest);
}

}  // namespace

size_t CudaDevice::attention_page_bytes(const AttentionShape& shape) const {
  if (shape.head_size > kMaxHeadSize) {
    throw Error("CUDA: attention heads of size {} are over the limit of {}; use --device cpu",
                shape.head_size, kMaxHeadSize);
  }
  return shape.kv_heads * 2 * kPageTokens * KvCache::pairs_for(shape.head_size) *
         (reference() ? sizeof(float2) : sizeof(uint32_t));
}

void CudaDevice::attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                           PagedState cache, size_t position, Rows out) {
  if (queries.count == 0) return;
  const size_t context = position + queries.count;
  if (context > kMaxContext) {
    throw Error("CUDA: a context of {} tokens is over the limit of {}; use --device cpu", context,
                kMaxContext);
  }
  require(ceil_div(context, kPageTokens) <= cache.pages.size(), "attention: too few pages");

  const size_t group = shape.heads / shape.kv_heads;
  const AttentionKernel kernel =
      reference() || shape.head_size > kMaxFlashHeadSize
          ? plain_attention_kernel(shape.head_size, reference())
          : flash_attention_kernel(shape.head_size, queries.count * group);
  const size_t query_blocks = ceil_div(queries.count * group, kernel.block_queries);
  const size_t results = queries.count * shape.heads;
  const size_t length =
      split_keys(kernel, query_blocks * shape.kv_heads, context,
                 results * (sizeof(Softmax) + shape.head_size * sizeof(float)), multiprocessors());
  const size_t splits = ceil_div(context, length);

  auto* softmaxes = reinterpret_cast<Softmax*>(scratch());
  const AttentionCall call{
      .cache = {{*this, cache.pages.first(ceil_div(context, kPageTokens))},
                cache.offset,
                static_cast<unsigned>(KvCache::pairs_for(shape.head_size))},
      .queries = queries,
      .out = out,
      .head_size = static_cast<unsigned>(shape.head_size),
      .group = static_cast<unsigned>(group),
      .position = static_cast<unsigned>(position),
      .scale = shape.scale * std::numbers::log2e_v<float>,
      .split_keys = static_cast<unsigned>(length),
      .split_softmaxes = softmaxes,
      .split_sums = reinterpret_cast<float*>(softmaxes + results * splits),
  };

  const RowSpread spread(call.cache.pairs);
  launch(reference() ? store_tokens<float2> : store_tokens<uint32_t>,
         {dim3(spread.blocks(keys.count), shape.kv_heads), RowSpread::kThreads}, call, keys, values,
         spread);
  launch(kernel.function,
         {dim3(query_blocks, shape.kv_heads, splits), kernel.threads, kernel.shared_bytes}, call);
  if (splits > 1) merge(*this, call, shape.kv_heads, splits);
}

}  // namespace spillway::cuda
