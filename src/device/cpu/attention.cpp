#include <algorithm>

#include "base/error.h"
#include "device/cpu/attention_block.h"
#include "device/cpu/cpu_device.h"

namespace spillway::cpu {
namespace {

// How many blocks of positions one block of queries attends to at once. This is what keeps many
// threads busy while decoding, when there are few queries.
constexpr size_t kMaxParallelBlocks = 32;

// One call of attention(), worked through in rounds that fit the scratch.
class AttentionCall {
 public:
  AttentionCall(const AttentionShape& shape, const KvCache& cache, Rows queries, size_t position,
                std::span<float> scratch)
      : shape_(shape),
        cache_(cache),
        queries_(queries),
        position_(position),
        scratch_(scratch),
        position_blocks_(ceil_div(position + queries.count, kBlockPositions)),
        round_length_(std::min(position_blocks_, kMaxParallelBlocks)) {}

  void run(ThreadPool& pool, Rows out) const {
    const size_t query_blocks = shape_.kv_heads * blocks_per_head();
    const size_t batch = scratch_.size() / sums_floats() / (round_length_ + 1);
    require(batch > 0, "attention: heads are too large");
    for (size_t first = 0; first < query_blocks; first += batch) {
      const size_t count = std::min(batch, query_blocks - first);
      for (size_t start = 0; start < position_blocks_; start += round_length_) {
        run_round(pool, first, count, start, out);
      }
    }
  }

 private:
  size_t group() const { return shape_.heads / shape_.kv_heads; }
  size_t blocks_per_head() const { return ceil_div(queries_.count * group(), kBlockQueries); }
  size_t sums_floats() const { return PartialSums::floats(cache_.padded_size()); }

  QueryBlock query_block(size_t index) const {
    const size_t first = index % blocks_per_head() * kBlockQueries;
    return {index / blocks_per_head(), group(), first,
            std::min(kBlockQueries, queries_.count * group() - first), position_};
  }

  // The first block of positions has a place of its own, into which the later ones are merged.
  PartialSums sums(size_t in_batch, size_t position_block) const {
    const size_t place = position_block == 0 ? 0 : 1 + position_block % round_length_;
    return {&scratch_[(in_batch * (round_length_ + 1) + place) * sums_floats()],
            cache_.padded_size()};
  }

  void run_round(ThreadPool& pool, size_t first, size_t count, size_t start, Rows out) const {
    const size_t end = std::min(start + round_length_, position_blocks_);
    // Neighbouring tasks read the same keys and values.
    pool.run(count * (end - start), [&](size_t task) {
      const size_t block = start + task / count;
      attend_block(cache_, query_block(first + task % count), queries_, shape_.scale,
                   block * kBlockPositions, sums(task % count, block));
    });
    pool.run(count, [&](size_t i) {
      const QueryBlock queries = query_block(first + i);
      for (size_t block = std::max<size_t>(start, 1); block < end; ++block) {
        merge_sums(sums(i, 0), sums(i, block), queries.count);
      }
      if (end == position_blocks_) write(queries, sums(i, 0), out);
    });
  }

  void write(const QueryBlock& queries, PartialSums total, Rows out) const {
    for (size_t query = 0; query < queries.count; ++query) {
      const float factor = 1 / total.weight(query);
      std::transform(total.values(query), total.values(query) + shape_.head_size,
                     queries.head(out, query, shape_.head_size),
                     [=](float sum) { return sum * factor; });
    }
  }

  AttentionShape shape_;
  KvCache cache_;
  Rows queries_;
  size_t position_;
  std::span<float> scratch_;
  size_t position_blocks_;
  size_t round_length_;
};

}  // namespace

size_t CpuDevice::attention_page_bytes(const AttentionShape& shape) const {
  const KvCache layout{{}, shape.head_size, reference_};
  return shape.kv_heads * layout.head_cells() * (reference_ ? sizeof(float) : sizeof(uint16_t));
}

void CpuDevice::attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                          PagedState cache, size_t position, Rows out) {
  const KvCache kv{cache, shape.head_size, reference_};
  for_each_row(keys, [&](size_t i) {
    store_token(kv, keys.row(i), values.row(i), shape.kv_heads, position + i);
  });
  if (queries.count > 0) AttentionCall(shape, kv, queries, position, scratch()).run(pool_, out);
}

}  // namespace spillway::cpu
