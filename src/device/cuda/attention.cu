#include "base/arithmetic.h"
#include "device/cuda/attention_call.cuh"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "device/cuda/row_spread.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kMaxHeadSize = 1024;
constexpr size_t kMaxContext = kMaxPages * kPageTokens;

__device__ void narrow(float2 pair, uint32_t* to) { *to = pack_f16(pair.x, pair.y); }
__device__ void narrow(float2 pair, float2* to) { *to = pair; }

template <typename Pair>
__global__ void __launch_bounds__(RowSpread::kThreads)
    store_tokens(const __grid_constant__ AttentionCall call, Rows keys, Rows values,
                 RowSpread spread) {
  follow_earlier_kernels();
  const size_t token = spread.row();
  if (token >= keys.count) return;
  const LaunchSequence sequence = call.sequences.of_row(token);
  const size_t head_at = size_t{blockIdx.y} * call.queries.size;
  Pair* to_key =
      call.cache.at<Pair>(sequence, blockIdx.y, KvCache::kKeys, sequence.position_of(token));
  Pair* to_value =
      call.cache.at<Pair>(sequence, blockIdx.y, KvCache::kValues, sequence.position_of(token));
  for (unsigned pair = spread.lane(); pair < call.cache.pairs; pair += spread.lanes()) {
    const float2 key = load_pair(keys.row(token) + head_at, 2 * pair, call.queries.size);
    const float2 value = load_pair(values.row(token) + head_at, 2 * pair, call.queries.size);
    narrow(key, to_key + pair);
    narrow(value, to_value + pair);
  }
}

// Every sequence gets the same splits, which suit the longest. A block of a shorter one leaves
// some of them idle, and so counts for less.
Splits plan_splits(const CudaDevice& device, const AttentionKernel& kernel, SequenceBatch sequences,
                   LaunchSequences::Count blocks, const Heads& out, size_t kv_heads) {
  size_t longest = 0;
  size_t work = 0;
  for (const SequenceRows& sequence : sequences) {
    longest = std::max(longest, sequence.end_position());
    work += blocks(sequence) * sequence.end_position();
  }
  return Splits::plan(device, kernel, ceil_div(work, longest), out, kv_heads, longest);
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
                           SequenceBatch sequences, Rows out) {
  for (const SequenceRows& sequence : sequences) {
    if (sequence.end_position() <= kMaxContext) continue;
    throw Error("CUDA: a context of {} tokens is over the limit of {}; use --device cpu",
                sequence.end_position(), kMaxContext);
  }
  const size_t group = shape.heads / shape.kv_heads;
  const auto kernel_for = [&](const SequenceRows& sequence) {
    return reference() || shape.head_size > kMaxFlashHeadSize
               ? plain_attention_kernel(shape.head_size, reference())
               : flash_attention_kernel(shape.head_size, sequence.count * group);
  };
  const auto block_queries = [&](const SequenceRows& sequence) -> size_t {
    return kernel_for(sequence).block_queries;
  };
  const auto blocks_of = [&](const SequenceRows& sequence) {
    return ceil_div(sequence.count * group, block_queries(sequence));
  };
  const auto pages = [](const SequenceRows& sequence) {
    return ceil_div(sequence.end_position(), kPageTokens);
  };

  for_each_launch(sequences, pages, block_queries, [&](SequenceBatch some) {
    AttentionCall call{
        .cache = {list_pages(*this, some, pages),
                  static_cast<unsigned>(KvCache::pairs_for(shape.head_size))},
        .queries = Heads::of(rows_of(some, queries), shape.head_size, group),
        .sequences = {*this, some, pages, blocks_of},
        .scale = shape.scale * kLog2E,
    };
    const RowSpread spread(call.cache.pairs);
    launch(reference() ? store_tokens<float2> : store_tokens<uint32_t>,
           {dim3(spread.blocks(call.queries.rows.count), shape.kv_heads), RowSpread::kThreads},
           call, rows_of(some, keys), rows_of(some, values), spread);
    if (queries.count == 0) return;

    const AttentionKernel kernel = kernel_for(some.front());
    size_t blocks = 0;
    for (const SequenceRows& sequence : some) blocks += blocks_of(sequence);
    call.splits =
        plan_splits(*this, kernel, some, blocks_of,
                    Heads::of(rows_of(some, out), shape.head_size, group), shape.kv_heads);
    launch(kernel.function,
           {dim3(blocks, shape.kv_heads, call.splits.count), kernel.threads, kernel.shared_bytes},
           call);
    call.splits.merge(*this);
  });
}

void CudaDevice::rope_and_attend(const AttentionShape& shape, const AttentionInputs& inputs,
                                 SequenceBatch sequences, Rows out) {
  Device::rope_and_attend(shape, inputs, sequences, out);
}

}  // namespace spillway::cuda
