#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/entry_block.h"

namespace spillway::cpu {
namespace {

// A row's entries are cut into blocks, so that one row keeps many threads busy. The cuts depend on
// that row alone, and so do its bits.
constexpr size_t kMaxBlocks = 16;
constexpr size_t kLeastBlockEntries = 256;

size_t block_entries(size_t entries) {
  return std::max(kLeastBlockEntries, round_up(ceil_div(entries, kMaxBlocks), kEntryBatch));
}

// One call of attend_entries(). A unit is a strip of one row's heads, and has a part of the
// scratch.
class EntriesCall {
 public:
  EntriesCall(const EntryAttention& attention, Rows queries, size_t position, bool f32, Rows out)
      : attention_(attention),
        queries_(queries),
        out_(out),
        position_(position),
        f32_(f32),
        width_(queries.width / attention.heads),
        value_width_(out.width / attention.heads),
        strips_(ceil_div(attention.heads, kStrip)),
        blocks_(std::clamp<size_t>(ceil_div(entries(queries.count - 1).size(), kLeastBlockEntries),
                                   1, kMaxBlocks)) {
    require(width_ <= kMaxEntryWidth && value_width_ % kEntryWidthUnit == 0,
            "attend_entries: wrong shape");
  }

  void run(ThreadPool& pool, std::span<float> scratch) const {
    const size_t floats = width_ * kStrip + blocks_ * StripSums::floats(value_width_);
    const size_t units = queries_.count * strips_;
    for (size_t first = 0; first < units; first += scratch.size() / floats) {
      const size_t count = std::min(scratch.size() / floats, units - first);
      const auto unit = [&](size_t i) {
        const size_t head = (first + i) % strips_ * kStrip;
        return Unit{(first + i) / strips_, head, std::min(kStrip, attention_.heads - head),
                    &scratch[i * floats]};
      };
      pool.run(count, [&](size_t i) { prepare(unit(i)); });
      pool.run(count * blocks_, [&](size_t i) { attend(unit(i / blocks_), i % blocks_); });
      pool.run(count, [&](size_t i) { finish(unit(i)); });
    }
  }

 private:
  struct Unit {
    size_t row;
    size_t first_head;
    size_t heads;
    float* memory;  // its queries, then the sums of each block
  };

  EntryList entries(size_t row) const {
    const bool chooses = attention_.chooses(position_ + row);
    return {attention_, position_ + row, chooses ? attention_.chosen.row(row) : nullptr, f32_};
  }

  StripSums sums(const Unit& unit, size_t block) const {
    return {unit.memory + width_ * kStrip + block * StripSums::floats(value_width_), value_width_};
  }

  void prepare(const Unit& unit) const {
    transpose_heads(queries_.row(unit.row) + unit.first_head * width_, unit.heads, width_,
                    attention_.scale, unit.memory);
  }

  void attend(const Unit& unit, size_t block) const {
    const EntryList list = entries(unit.row);
    const size_t length = block_entries(list.size());
    if (block > 0 && block * length >= list.size()) return;
    attend_strip(unit.memory, width_, list, block * length,
                 std::min((block + 1) * length, list.size()), sums(unit, block));
  }

  void finish(const Unit& unit) const {
    const size_t count = entries(unit.row).size();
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
    float* out = out_.row(unit.row) + unit.first_head * value_width_;
    for (size_t first = 0; first < value_width_; first += kEntryWidthUnit) {
      for (size_t head = 0; head < unit.heads; ++head) {
        for (size_t i = first; i < first + kEntryWidthUnit; ++i) {
          out[head * value_width_ + i] = total.values()[i * kStrip + head] * factors[head];
        }
      }
    }
  }

  const EntryAttention& attention_;
  Rows queries_;
  Rows out_;
  size_t position_;
  bool f32_;
  size_t width_;
  size_t value_width_;
  size_t strips_;
  size_t blocks_;  // the most that a row has
};

}  // namespace

void CpuDevice::store_entries(Rows entries, const EntryTable& table, size_t first) {
  for_each_row(entries, [&](size_t i) {
    store_entry(entries.row(i), entries.width, entry_address(table, first + i, reference_),
                reference_);
  });
}

void CpuDevice::attend_entries(Rows queries, const EntryAttention& attention, size_t position,
                               Rows out) {
  EntriesCall(attention, queries, position, reference_, out).run(pool_, scratch());
}

}  // namespace spillway::cpu
