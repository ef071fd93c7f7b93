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

// Holds `entries`. The table lasts as long as this does.
class StoredEntries {
 public:
  StoredEntries(Trial& trial, Rows entries, size_t tokens_per_entry)
      : pages_(trial.pages(ceil_div(entries.count, kPerPage),
                           kPerPage * entries.width * trial.device.entry_value_bytes())),
        table_{{pages_}, entries.width, kPerPage, tokens_per_entry} {
    trial.device.store_entries(entries, table_, 0);
  }
  StoredEntries(const StoredEntries&) = delete;
  StoredEntries& operator=(const StoredEntries&) = delete;

  const EntryTable& table() const { return table_; }

 private:
  static constexpr size_t kPerPage = 32;

  std::vector<uint8_t*> pages_;
  EntryTable table_;
};

// With whole numbers and one head that counts, every device finds the same scores.
Results try_select_entries(Trial& trial, size_t width) {
  constexpr size_t kKeys = 600;
  const StoredEntries keys(trial, trial.exact(kKeys, width, 1), 1);
  const Rows head_weights = trial.filled(5, 12, 0);
  for (size_t row = 0; row < head_weights.count; ++row) {
    trial.device.copy_rows(trial.filled(1, 1, 1),
                           head_weights.slice(row, 1).columns(2 * row + 1, 1));
  }
  const Rows queries = trial.exact(head_weights.count, head_weights.width * width, 1);
  const Rows chosen = trial.filled(queries.count, 40, NAN);
  trial.device.select_entries(queries, head_weights, keys.table(), kKeys - queries.count, chosen);
  return trial.fetch(chosen);
}

// Of two tokens, the second sees too many of the table's entries and has a list.
Results try_attend_entries(Trial& trial, size_t width) {
  constexpr size_t kHeads = 20;
  constexpr size_t kListed = 100;
  const size_t value_width = std::min<size_t>(width, 512);
  const StoredEntries entries(trial, trial.uniform(kListed + 1, width), 1);
  std::vector<float> lists(2 * kListed);
  for (size_t i = 0; i < kListed; ++i) lists[kListed + i] = static_cast<float>(i < 7 ? i : i + 1);
  const EntryAttention attention{
      .heads = kHeads,
      .scale = 1 / std::sqrt(static_cast<float>(width)),
      .table = entries.table(),
      .chosen = Rows::dense(trial.place(lists), 2, kListed),
      .ring = entries.table(),
      .window = 30,
      .sinks = trial.uniform(1, kHeads, 2, 6).data,
  };
  const Rows out = trial.filled(2, kHeads * value_width, NAN);
  trial.device.attend_entries(trial.uniform(out.count, kHeads * width), attention, kListed - 1,
                              out);
  return trial.fetch(out);
}

}  // namespace

std::vector<Check> entry_checks() {
  std::vector<Check> checks = {
      {"compress", kF32Tolerance, try_compress},
  };
  for (const size_t width : {128, 160}) {
    checks.push_back({fmt::format("select_entries of width {}", width), kF32Tolerance,
                      [=](Trial& trial) { return try_select_entries(trial, width); }});
  }
  for (const size_t width : {576, 512, 128, 640}) {
    checks.push_back({fmt::format("attend_entries of width {}", width), kF16Tolerance,
                      [=](Trial& trial) { return try_attend_entries(trial, width); }});
  }
  return checks;
}

}  // namespace spillway::checks
