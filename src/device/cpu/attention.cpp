#include <algorithm>
#include <vector>

#include "base/error.h"
#include "device/cpu/attention_block.h"
#include "device/cpu/cpu_device.h"

namespace spillway::cpu {
namespace {

// How many blocks of positions one block of queries attends to at once. This is what keeps many
// threads busy while decoding, when there are few queries.
constexpr size_t kMaxParallelBlocks = 32;

KvCache::Format format_of(const AttentionShape& shape, bool reference) {
  if (shape.kv == KvType::kInt8) return KvCache::kInt8;
  return reference ? KvCache::kFloat32 : KvCache::kFloat16;
}

// One call of attention(). A unit is a block of one sequence's queries. As many units as fit the
// scratch run together, in rounds of up to kMaxParallelBlocks blocks of positions.
class AttentionCall {
 public:
  AttentionCall(const AttentionShape& shape, KvCache::Format format, Rows queries, Rows out,
                ThreadPool& pool)
      : shape_(shape),
        format_(format),
        queries_(queries),
        out_(out),
        pool_(pool),
        padded_size_(KvCache{{}, shape.head_size, format}.padded_size()) {}

  void run(SequenceBatch sequences, std::span<float> scratch) {
    const size_t group = shape_.heads / shape_.kv_heads;
    size_t used = 0;
    for (const SequenceRows& sequence : sequences) {
      const size_t floats = (1 + std::min(position_blocks(sequence), kMaxParallelBlocks)) *
                            PartialSums::floats(padded_size_);
      require(shape_.head_size <= kMaxHeadSize && floats <= scratch.size(),
              "attention: heads are too large");
      const size_t queries = sequence.count * group;
      for (size_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
        for (size_t first = 0; first < queries; first += kBlockQueries) {
          if (used + floats > scratch.size()) {
            run_units();
            used = 0;
          }
          const QueryBlock block{kv_head, group, first, std::min(kBlockQueries, queries - first),
                                 sequence.position};
          units_.push_back({&sequence, block, &scratch[used]});
          used += floats;
        }
      }
    }
    run_units();
  }

 private:
  struct Unit {
    const SequenceRows* sequence;
    QueryBlock queries;
    float* sums;
  };

  struct Task {
    const Unit* unit;
    size_t block;  // of positions
  };

  static size_t position_blocks(const SequenceRows& sequence) {
    return ceil_div(sequence.end_position(), kBlockPositions);
  }

  // The first block of positions has a place of its own, into which the later ones are merged.
  PartialSums sums(const Unit& unit, size_t block) const {
    const size_t place = block == 0 ? 0 : 1 + block % kMaxParallelBlocks;
    return {unit.sums + place * PartialSums::floats(padded_size_), padded_size_};
  }

  void run_units() {
    for (size_t start = 0; list_tasks(start); start += kMaxParallelBlocks) {
      pool_.run(tasks_.size(), [&](size_t i) { attend(*tasks_[i].unit, tasks_[i].block); });
      pool_.run(units_.size(), [&](size_t i) { merge(units_[i], start); });
    }
    units_.clear();
  }

  // For the round that begins at `start`. Neighbouring tasks read the same keys and values.
  bool list_tasks(size_t start) {
    tasks_.clear();
    for (std::span<const Unit> rest = units_; !rest.empty();) {
      const SequenceRows* sequence = rest.front().sequence;
      const std::span own(rest.begin(),
                          std::ranges::upper_bound(rest, sequence, {}, &Unit::sequence));
      const size_t end = std::min(start + kMaxParallelBlocks, position_blocks(*sequence));
      for (size_t block = start; block < end; ++block) {
        for (const Unit& unit : own) tasks_.push_back({&unit, block});
      }
      rest = rest.subspan(own.size());
    }
    return !tasks_.empty();
  }

  void attend(const Unit& unit, size_t block) const {
    attend_block({unit.sequence->pages, shape_.head_size, format_}, unit.queries,
                 unit.sequence->of(queries_), shape_.scale, block * kBlockPositions,
                 sums(unit, block));
  }

  // Merges a round's sums, and after the unit's last round writes its results.
  void merge(const Unit& unit, size_t start) const {
    const size_t blocks = position_blocks(*unit.sequence);
    const size_t end = std::min(start + kMaxParallelBlocks, blocks);
    const PartialSums total = sums(unit, 0);
    for (size_t block = std::max<size_t>(start, 1); block < end; ++block) {
      merge_sums(total, sums(unit, block), unit.queries.count);
    }
    if (start >= blocks || end < blocks) return;
    for (size_t query = 0; query < unit.queries.count; ++query) {
      const float factor = 1 / total.weight(query);
      std::transform(total.values(query), total.values(query) + shape_.head_size,
                     unit.queries.head(unit.sequence->of(out_), query, shape_.head_size),
                     [=](float sum) { return sum * factor; });
    }
  }

  AttentionShape shape_;
  KvCache::Format format_;
  Rows queries_;
  Rows out_;
  ThreadPool& pool_;
  size_t padded_size_;
  std::vector<Unit> units_;
  std::vector<Task> tasks_;
};

}  // namespace

size_t CpuDevice::attention_page_bytes(const AttentionShape& shape) const {
  return shape.kv_heads * KvCache{{}, shape.head_size, format_of(shape, reference_)}.head_bytes();
}

void CpuDevice::attention(const AttentionShape& shape, Rows queries, Rows keys, Rows values,
                          SequenceBatch sequences, Rows out) {
  const KvCache::Format format = format_of(shape, reference_);
  for_each_row(keys, sequences, [&](const SequenceRows& sequence, size_t row) {
    store_token({sequence.pages, shape.head_size, format}, keys.row(row), values.row(row),
                shape.kv_heads, sequence.position_of(row));
  });
  if (queries.count > 0)
    AttentionCall(shape, format, queries, out, pool_).run(sequences, scratch());
}

}  // namespace spillway::cpu
