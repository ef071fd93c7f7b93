#include "base/arithmetic.h"
#include "device/cuda/attention_call.cuh"
#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {
namespace {

constexpr size_t kMaxContext = kMaxPages * kPageTokens;

KvCache::Layout layout_of(const AttentionShape& shape, bool reference) {
  const bool int8 = shape.kv == KvType::kInt8;
  const unsigned size = round_up(shape.head_size, int8 ? kKvGroup : 8);
  if (int8) return {KvCache::kInt8, size / 2, size + 2 * (size / unsigned{kKvGroup})};
  if (reference) return {KvCache::kF32, size / 2, 4 * size};
  return {KvCache::kF16, size / 2, 2 * size};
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

// What some of the sequences have of the inputs.
AttentionInputs inputs_of(SequenceBatch some, AttentionInputs inputs, size_t heads) {
  const size_t first = some.front().first_row;
  const size_t tokens = some.back().end_row() - first;
  const auto narrow = [&](Rows& rows, size_t per_token) {
    if (rows.count > 0) rows = rows.slice(first * per_token, tokens * per_token);
  };
  for (Rows* rows : {&inputs.queries, &inputs.keys, &inputs.values}) narrow(*rows, 1);
  for (Rows* rows : {&inputs.query_heads, &inputs.gates}) narrow(*rows, heads);
  return inputs;
}

// Each step is left out if its inputs are.
void attend(CudaDevice& device, const AttentionShape& shape, const AttentionInputs& inputs,
            SequenceBatch sequences, Rows out) {
  for (const SequenceRows& sequence : sequences) {
    if (sequence.end_position() <= kMaxContext) continue;
    throw Error("CUDA: a context of {} tokens is over the limit of {}; use --device cpu",
                sequence.end_position(), kMaxContext);
  }
  const size_t group = shape.heads / shape.kv_heads;
  const KvCache::Layout layout = layout_of(shape, device.reference());
  const auto kernel_for = [&](const SequenceRows& sequence) {
    return device.reference() || shape.head_size > kMaxFlashHeadSize
               ? plain_attention_kernel(layout)
               : flash_attention_kernel(shape.head_size, sequence.count * group, layout.format);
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
    const AttentionInputs own = inputs_of(some, inputs, shape.heads);
    AttentionCall call{
        .cache = {list_pages(device, some, pages), layout},
        .queries = Heads::of(own.queries, shape.head_size, group),
        .sequences = {device, some, pages, blocks_of},
        .scale = shape.scale * kLog2E,
    };
    prepare_attention(device, shape, call, own);
    if (own.queries.count == 0) return;

    const AttentionKernel kernel = kernel_for(some.front());
    size_t blocks = 0;
    for (const SequenceRows& sequence : some) blocks += blocks_of(sequence);
    call.splits =
        plan_splits(device, kernel, some, blocks_of,
                    Heads::of(rows_of(some, out), shape.head_size, group), shape.kv_heads);
    call.splits.gates = own.gates;
    device.launch(
        kernel.function,
        {dim3(blocks, shape.kv_heads, call.splits.count), kernel.threads, kernel.shared_bytes},
        call);
    call.splits.merge(device);
  });
}

}  // namespace

size_t CudaDevice::attention_page_bytes(const AttentionShape& shape) const {
  if (shape.head_size > kMaxHeadSize) {
    throw Error("CUDA: attention heads of size {} are over the limit of {}; use --device cpu",
                shape.head_size, kMaxHeadSize);
  }
  return shape.kv_heads * 2 * kPageTokens * layout_of(shape, reference()).bytes;
}

void CudaDevice::attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                           SequenceBatch sequences, Rows out) {
  attend(*this, shape, {.queries = queries, .keys = keys, .values = values}, sequences, out);
}

void CudaDevice::rope_and_attend(const AttentionShape& shape, const AttentionInputs& inputs,
                                 SequenceBatch sequences, Rows out) {
  attend(*this, shape, inputs, sequences, out);
}

}  // namespace spillway::cuda
