#include "base/arithmetic.h"
#include "device/cuda/attention_call.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kMaxHeadSize = 1024;
constexpr size_t kMaxContext = CudaDevice::kMaxStagedBytes / sizeof(uint8_t*) * kPageTokens;

__device__ void narrow(float2 pair, uint32_t* to) { *to = pack_f16(pair.x, pair.y); }
__device__ void narrow(float2 pair, float2* to) { *to = pair; }

template <typename Pair>
__global__ void __launch_bounds__(RowSpread::kThreads)
    store_tokens(const __grid_constant__ AttentionCall call, Rows keys, Rows values,
                 RowSpread spread) {
  follow_earlier_kernels();
  const size_t token = spread.row();
  if (token >= keys.count) return;
  const size_t head_at = size_t{blockIdx.y} * call.queries.size;
  Pair* to_key = call.cache.at<Pair>(blockIdx.y, KvCache::kKeys, call.position + token);
  Pair* to_value = call.cache.at<Pair>(blockIdx.y, KvCache::kValues, call.position + token);
  for (unsigned pair = spread.lane(); pair < call.cache.pairs; pair += spread.lanes()) {
    const float2 key = load_pair(keys.row(token) + head_at, 2 * pair, call.queries.size);
    const float2 value = load_pair(values.row(token) + head_at, 2 * pair, call.queries.size);
    narrow(key, to_key + pair);
    narrow(value, to_value + pair);
  }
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
  if (keys.count == 0) return;
  const size_t context = position + keys.count;
  if (context > kMaxContext) {
    throw Error("CUDA: a context of {} tokens is over the limit of {}; use --device cpu", context,
                kMaxContext);
  }
  require(ceil_div(context, kPageTokens) <= cache.pages.size(), "attention: too few pages");

  const size_t group = shape.heads / shape.kv_heads;
  AttentionCall call{
      .cache = {{*this, cache.pages.first(ceil_div(context, kPageTokens))},
                cache.offset,
                static_cast<unsigned>(KvCache::pairs_for(shape.head_size))},
      .queries = Heads::of(queries, shape.head_size, group),
      .position = static_cast<unsigned>(position),
      .scale = shape.scale * kLog2E,
  };
  const RowSpread spread(call.cache.pairs);
  launch(reference() ? store_tokens<float2> : store_tokens<uint32_t>,
         {dim3(spread.blocks(keys.count), shape.kv_heads), RowSpread::kThreads}, call, keys, values,
         spread);
  if (queries.count == 0) return;

  const AttentionKernel kernel =
      reference() || shape.head_size > kMaxFlashHeadSize
          ? plain_attention_kernel(shape.head_size, reference())
          : flash_attention_kernel(shape.head_size, queries.count * group);
  const size_t query_blocks = ceil_div(queries.count * group, kernel.block_queries);
  call.splits = Splits::plan(*this, kernel, query_blocks, Heads::of(out, shape.head_size, group),
                             shape.kv_heads, context);
  launch(
      kernel.function,
      {dim3(query_blocks, shape.kv_heads, call.splits.count), kernel.threads, kernel.shared_bytes},
      call);
  call.splits.merge(*this);
}

}  // namespace spillway::cuda
