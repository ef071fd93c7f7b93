#include <algorithm>
#include <cmath>

#include "device/checks/checks.h"

namespace spillway::checks {
namespace {

Results try_compress(Trial& trial) {
  Compression compression{4, 160, true};
  const Rows values = trial.uniform(22, compression.input_width());
  const Rows scores = trial.uniform(values.count, values.width);
  compression.bias = trial.uniform(compression.ratio, values.width).data;
  float* state = trial.filled(1, compression.state_floats(), 0).data;
  const Rows out = trial.filled(compression.completed(0, values.count), compression.width, NAN);
  in_steps(values.count, [&](size_t first, size_t count) {
    trial.device.compress(
        values.slice(first, count), scores.slice(first, count), compression, state, first,
        out.slice(compression.completed(0, first), compression.completed(first, count)));
  });
  return trial.fetch(out);
}

constexpr size_t kPerPage = 32;

// Holds `entries`. The table lasts as long as this does.
class StoredEntries {
 public:
  StoredEntries(Trial& trial, Rows entries, size_t per_page)
      : pages_(trial.pages(ceil_div(entries.count, per_page),
                           per_page * entries.width * trial.device.latent_value_bytes())),
        table_{{entries.width, per_page}, {pages_}} {
    trial.device.store_latent_kv(entries, table_, 0);
  }
  StoredEntries(const StoredEntries&) = delete;
  StoredEntries& operator=(const StoredEntries&) = delete;

  const LatentKvTable& table() const { return table_; }

 private:
  std::vector<uint8_t*> pages_;
  LatentKvTable table_;
};

// With whole numbers and one head that counts, every device finds the same scores.
Results try_index_top_k(Trial& trial, size_t width) {
  constexpr size_t kKeys = 600;
  const StoredEntries keys(trial, trial.exact(kKeys, width, 1), kPerPage);
  const Rows head_weights = trial.filled(5, 12, 0);
  for (size_t row = 0; row < head_weights.count; ++row) {
    trial.device.copy_rows(trial.filled(1, 1, 1),
                           head_weights.slice(row, 1).columns(2 * row + 1, 1));
  }
  const Rows queries = trial.exact(head_weights.count, head_weights.width * width, 1);
  const Rows chosen = trial.filled(queries.count, 40, NAN);
  trial.device.index_top_k(queries, head_weights, keys.table(), kKeys - queries.count, chosen);
  return trial.fetch(chosen);
}

// Of two sequences, the second sees too many of the table's entries and has a list.
Results try_sparse_attention(Trial& trial, size_t width) {
  constexpr size_t kHeads = 20;
  constexpr size_t kListed = 100;
  const size_t value_width = std::min<size_t>(width, 512);
  const Rows values = trial.uniform(kListed + 1, width);
  const StoredEntries entries(trial, values, kPerPage);
  const StoredEntries ring(trial, values, values.count);
  std::vector<float> lists(2 * kListed);
  for (size_t i = 0; i < kListed; ++i) lists[kListed + i] = static_cast<float>(i < 7 ? i : i + 1);
  const SparseAttention attention{
      .heads = kHeads,
      .scale = 1 / std::sqrt(static_cast<float>(width)),
      .table = entries.table().layout(),
      .chosen = Rows::dense(trial.place(lists), 2, kListed),
      .ring = ring.table().layout(),
      .window = 30,
      .sinks = trial.uniform(1, kHeads, 2, 6).data,
  };
  const Rows out = trial.filled(2, kHeads * value_width, NAN);
  auto* state = reinterpret_cast<float*>(ring.table().state.pages.front());
  const KvPages pages = entries.table().state;
  const std::array<SequenceRows, 2> sequences{
      {{0, 1, kListed - 1, pages, state}, {1, 1, kListed, pages, state}}};
  trial.device.sparse_attention(trial.uniform(out.count, kHeads * width), attention, sequences,
                                out);
  return trial.fetch(out);
}

}  // namespace

std::vector<Check> sparse_attention_checks() {
  std::vector<Check> checks = {
      {"compress", kF32Tolerance, try_compress},
  };
  for (const size_t width : {128, 160}) {
    checks.push_back({fmt::format("index_top_k of width {}", width), kF32Tolerance,
                      [=](Trial& trial) { return try_index_top_k(trial, width); }});
  }
  for (const size_t width : {576, 512, 128, 640}) {
    checks.push_back({fmt::format("sparse_attention of width {}", width), kF16Tolerance,
                      [=](Trial& trial) { return try_sparse_attention(trial, width); }});
  }
  return checks;
}

}  // namespace spillway::checks
