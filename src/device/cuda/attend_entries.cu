#include "device/cuda/attend_entries.cuh"

namespace spillway::cuda {

void CudaDevice::attend_entries(Rows queries, const EntryAttention& attention, size_t position,
                                Rows out) {
  if (queries.count == 0) return;
  const size_t width = queries.width / attention.heads;
  const size_t value_width = out.width / attention.heads;
  require(value_width <= width && width <= kMaxEntryWidth, "attend_entries: wrong width");
  const bool flash = !reference() && width <= kMaxFlashEntryWidth &&
                     value_width <= kMaxFlashValueWidth && has_aligned_entries(attention.table) &&
                     has_aligned_entries(attention.ring);
  const EntryKernel kernel =
      flash ? flash_entry_kernel(width) : plain_entry_kernel(width, reference());

  const size_t blocks = queries.count * ceil_div(attention.heads, kernel.block_queries);
  const size_t last = position + queries.count - 1;
  const EntryCall call{
      .attention = attention,
      .table = {*this, attention.table, 0, attention.table.visible(last)},
      .ring = {*this, attention.ring, 0, attention.ring.visible(last)},
      .queries = Heads::of(queries, width, attention.heads),
      .position = static_cast<unsigned>(position),
      .splits = Splits::plan(*this, kernel, blocks, Heads::of(out, value_width, attention.heads), 1,
                             attention.from_table(last) + attention.from_ring(last)),
  };
  launch(kernel.function, {dim3(blocks, 1, call.splits.count), kernel.threads, kernel.shared_bytes},
         call);
  call.splits.merge(*this);
}

}  // namespace spillway::cuda
