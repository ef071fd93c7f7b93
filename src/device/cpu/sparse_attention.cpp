#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/latent_block.h"

namespace spillway::cpu {
namespace {

// A row's entries are cut into blocks, so that one row keeps many threads busy. The cuts depend on
// that row alone, and so do its bits.
constexpr size_t kMaxBlocks = 16;
constexpr size_t kLeastBlockEntries = 256;

size_t block_entries(size_t entries) {
  return std::max(kLeastBlockEntries, round_up(ceil_div(entries, kMaxBlocks), kEntryBatch));
}

// One call of sparse_attention(). A unit is a strip of one row's heads, and has a part of the
// scratch.
class SparseAttentionCall {
 public:
  SparseAttentionCall(const SparseAttention& attention, Rows queries, bool f32, Rows out)
      : attention_(attention),
        queries_(queries),
        out_(out),
        f32_(f32),
        width_(queries.width / attention.heads),
        value_width_(out.width / attention.heads) {
    require(width_ <= kMaxLatentWidth && value_width_ % kLatentWidthUnit == 0,
            "sparse_attention: wrong shape");
  }

  void run(SequenceBatch sequences, ThreadPool& pool, std::span<float> scratch) const {
    size_t blocks = 1;  // the most that a row has
    for (const SequenceRows& sequence : sequences) {
      const size_t most = entries(sequence, sequence.end_row() - 1).size();
      blocks = std::clamp(ceil_div(most, kLeastBlockEntries), blocks, kMaxBlocks);
    }
    const size_t floats = QueryStrip::floats(width_) + blocks * StripSums::floats(value_width_);
    std::vector<Unit> units;
    const auto run_units = [&] {
      pool.run(units.size(), [&](size_t i) { prepare(units[i]); });
      pool.run(units.size() * blocks, [&](size_t i) { attend(units[i / blocks], i % blocks); });
      pool.run(units.size(), [&](size_t i) { finish(units[i]); });
      units.clear();
    };
    for (const SequenceRows& sequence : sequences) {
      for (size_t row = sequence.first_row; row < sequence.end_row(); ++row) {
        for (size_t head = 0; head < attention_.heads; head += kStrip) {
          if (units.size() == scratch.size() / floats) run_units();
          units.push_back({sequence, row, head, std::min(kStrip, attention_.heads - head),
                           &scratch[units.size() * floats]});
        }
      }
    }
    run_units();
  }

 private:
  struct Unit {
    const SequenceRows& sequence;
    size_t row;
    size_t first_head;
    size_t heads;
    float* memory;  // its queries, then the sums of each block
  };

  EntryList entries(const SequenceRows& sequence, size_t row) const {
    const size_t position = sequence.position_of(row);
    const float* chosen = attention_.chooses(position) ? attention_.chosen.row(row) : nullptr;
    return {attention_, sequence, position, chosen, f32_};
  }

  StripSums sums(const Unit& unit, size_t block) const {
    return {unit.memory + QueryStrip::floats(width_) + block * StripSums::floats(value_width_),
            value_width_};
  }

  void prepare(const Unit& unit) const {
    pack_heads(queries_.row(unit.row) + unit.first_head * width_, unit.heads, attention_.scale,
               f32_, {unit.memory, width_});
  }

  void attend(const Unit& unit, size_t block) const {
    const EntryList list = entries(unit.sequence, unit.row);
    const size_t length = block_entries(list.size());
    if (block > 0 && block * length >= list.size()) return;
    attend_strip({unit.memory, width_}, list, block * length,
                 std::min((block + 1) * length, list.size()), sums(unit, block));
  }

  void finish(const Unit& unit) const {
    const size_t count = entries(unit.sequence, unit.row).size();
    const StripSums total = sums(unit, 0);
    for (size_t block = 1; block * block_entries(count) < count; ++block) {
      merge_strips(total, sums(unit, block));
    }
    std::array<float, kStrip> factors{};
    for (size_t head = 0; head < unit.heads && count > 0; ++head) {
      const float* sinks = attention_.sinks;
      const float sunk =
          sinks ? std::exp(sinks[unit.first_head + head] - total.top_scores()[head]) : 0;
      factors[head] = 1 / (total.weights()[head] + sunk);
    }
    unpack_heads(total, factors.data(), unit.heads,
                 out_.row(unit.row) + unit.first_head * value_width_);
  }

  const SparseAttention& attention_;
  Rows queries_;
  Rows out_;
  bool f32_;
  size_t width_;
  size_t value_width_;
};

}  // namespace

void CpuDevice::store_latent_kv(Rows entries, const LatentKvTable& table, size_t first) {
  for_each_row(entries, [&](size_t i) {
    store_entry(entries.row(i), entries.width, entry_address(table, first + i, reference_),
                reference_);
  });
}

void CpuDevice::sparse_attention(Rows queries, const SparseAttention& attention,
                                 SequenceBatch sequences, Rows out) {
  SparseAttentionCall(attention, queries, reference_, out).run(sequences, pool_, scratch());
}

}  // namespace spillway::cpu
