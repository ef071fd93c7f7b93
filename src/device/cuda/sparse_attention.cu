#include "device/cuda/sparse_attention.cuh"

namespace spillway::cuda {

void CudaDevice::sparse_attention(Rows queries, const SparseAttention& attention,
                                  SequenceBatch sequences, Rows out) {
  const size_t width = queries.width / attention.heads;
  const size_t value_width = out.width / attention.heads;
  require(value_width <= width && width <= kMaxLatentWidth, "sparse_attention: wrong width");
  const auto pages = [&](const SequenceRows& sequence) {
    const size_t entries = attention.table.visible(sequence.end_position() - 1);
    return entries == 0 ? 0 : ceil_div(entries, attention.table.per_page);
  };
  const auto uses_flash = [&](const SequenceRows& sequence) -> size_t {
    const std::array ring{reinterpret_cast<uint8_t*>(sequence.state)};
    const bool aligned = has_aligned_entries({attention.table, sequence.pages}) &&
                         has_aligned_entries({attention.ring, {ring}});
    return aligned && !reference() && width <= kMaxFlashEntryWidth &&
                   value_width <= kMaxFlashValueWidth
               ? 1
               : 0;
  };

  for_each_launch(sequences, pages, uses_flash, [&](SequenceBatch some) {
    const SparseAttentionKernel kernel = uses_flash(some.front()) == 1
                                             ? flash_sparse_kernel(width)
                                             : plain_sparse_kernel(width, reference());
    const size_t row_blocks = ceil_div(attention.heads, kernel.block_queries);
    const auto blocks_of = [&](const SequenceRows& sequence) {
      return sequence.count * row_blocks;
    };
    const Rows results = rows_of(some, out);
    size_t most_entries = 0;
    for (const SequenceRows& sequence : some) {
      const size_t last = sequence.end_position() - 1;
      most_entries = std::max(most_entries, attention.from_table(last) + attention.from_ring(last));
    }
    SparseAttentionCall call{
        .attention = attention,
        .pages = list_pages(*this, some, pages),
        .queries = Heads::of(rows_of(some, queries), width, attention.heads),
        .sequences = {*this, some, pages, blocks_of},
        .splits = Splits::plan(*this, kernel, results.count * row_blocks,
                               Heads::of(results, value_width, attention.heads), 1, most_entries),
    };
    call.attention.chosen = rows_of(some, attention.chosen);
    launch(kernel.function,
           {dim3(results.count * row_blocks, 1, call.splits.count), kernel.threads,
            kernel.shared_bytes},
           call);
    call.splits.merge(*this);
  });
}

}  // namespace spillway::cuda
