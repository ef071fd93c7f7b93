// An operation on a batch of sequences gives each what a call of its own would. The other files
// hold such calls to slow versions.

#include <deque>

#include "base/arithmetic.h"
#include "device/conformance.h"

namespace spillway {
namespace {

constexpr size_t kRows = 93;

// A long context beside short ones, decodes beside prompts, rows of no sequence, and more sequences
// than fit in a kernel's arguments. Each has memory of its own, which starts as zeros.
class MixedBatch {
 public:
  MixedBatch(Device& device, size_t page_bytes, size_t state_bytes) {
    while (sequences.back().end_row() < kRows)
      sequences.push_back({sequences.back().end_row(), 1, sequences.size()});
    const auto allocate = [&](size_t bytes) {
      return memory_.emplace_back(device.allocate(bytes + 1))->data();
    };
    for (SequenceRows& sequence : sequences) {
      std::vector<uint8_t*>& pages =
          pages_.emplace_back(ceil_div(sequence.end_position(), kPageTokens));
      for (uint8_t*& page : pages) page = allocate(page_bytes);
      sequence.pages = {pages};
      sequence.state = reinterpret_cast<float*>(allocate(state_bytes));
    }
  }

  void call(bool together, const std::function<void(SequenceBatch)>& operation) const {
    if (together) {
      operation(sequences);
    } else {
      for (const SequenceRows& sequence : sequences) operation({&sequence, 1});
    }
  }

  std::vector<SequenceRows> sequences{{1, 1, 600},  {2, 1, 0},   {3, 3, 126},
                                      {6, 45, 100}, {51, 20, 3}, {73, 2, 40}};

 private:
  std::vector<std::unique_ptr<Buffer>> memory_;
  std::deque<std::vector<uint8_t*>> pages_;
};

// Rows of no sequence must keep what `before` has.
void expect_same(const Values& together, const Values& apart, const Values& before,
                 const DeviceUnderTest& device) {
  const double tolerance = device.rounds ? 2e-3 : 1e-5;
  for (size_t i = 0; i < together.host.size(); ++i) {
    const size_t row = i / together.rows.width;
    const bool is_gap = row == 0 || row == 71 || row == 72;
    ASSERT_NEAR(together.host[i], (is_gap ? before : apart).host[i],
                is_gap || device.same_bits ? 0 : tolerance)
        << "row " << row;
  }
  EXPECT_NE(together.host, before.host);
}

TEST_P(Conformance, RopeTakesABatch) {
  const Values x = random_values(kRows, 48);
  const Rope rope{random_values(1, 8).rows.data, 8, 24};
  const MixedBatch batch(*device, 0, 0);
  const auto run = [&](bool together) {
    const Rows out = copy_of(x);
    batch.call(together, [&](SequenceBatch sequences) { device->rope(out, rope, sequences); });
    return fetch(out);
  };
  expect_same(run(true), run(false), x, GetParam());
}

TEST_P(Conformance, AttentionTakesABatch) {
  const AttentionShape shape{4, 2, 16, 0.3F};
  const Values q = random_values(kRows, 64);
  const Values k = random_values(700, 32);
  const Values v = random_values(700, 32);
  const auto run = [&](bool together) {
    const MixedBatch batch(*device, device->attention_page_bytes(shape), 0);
    for (const auto& [row, count, position, pages, state] : batch.sequences) {
      if (position == 0) continue;
      device->attention(shape, {}, k.rows.slice(row, position), v.rows.slice(row, position),
                        one_sequence(position, 0, pages), {});
    }
    const Rows out = copy_of(q);
    batch.call(together, [&](SequenceBatch sequences) {
      device->attention(shape, q.rows, k.rows.slice(0, kRows), v.rows.slice(0, kRows), sequences,
                        out);
    });
    return fetch(out);
  };
  expect_same(run(true), run(false), q, GetParam());
}

TEST_P(Conformance, SparseAttentionTakesABatch) {
  constexpr size_t kWidth = 16;
  constexpr size_t kListed = 30;
  const Values q = random_values(kRows, 3 * kWidth);
  const Values entries = random_values(700, kWidth);
  std::vector<float> lists(kRows * kListed);
  for (size_t i = 0; i < lists.size(); ++i)
    lists[i] = static_cast<float>(i % kListed + i / kListed % 2);
  const SparseAttention attention{.heads = 3,
                                  .scale = 0.3F,
                                  .table = {kWidth, kPageTokens / 4, 4},
                                  .chosen = place(lists, kListed).rows,
                                  .ring = {kWidth, 64},
                                  .window = 9};
  const size_t entry_bytes = kWidth * device->latent_value_bytes();
  const MixedBatch batch(*device, attention.table.per_page * entry_bytes,
                         attention.ring.per_page * entry_bytes);
  for (const SequenceRows& sequence : batch.sequences) {
    const Rows own = entries.rows.slice(sequence.first_row, sequence.end_position());
    device->store_latent_kv(own.slice(0, own.count / 4), {attention.table, sequence.pages}, 0);
    const std::array ring{reinterpret_cast<uint8_t*>(sequence.state)};
    const size_t first = minus(own.count, attention.ring.per_page);
    device->store_latent_kv(own.slice(first, own.count - first), {attention.ring, {ring}}, first);
  }
  const auto run = [&](bool together) {
    const Rows out = copy_of(q);
    batch.call(together, [&](SequenceBatch sequences) {
      device->sparse_attention(q.rows, attention, sequences, out);
    });
    return fetch(out);
  };
  expect_same(run(true), run(false), q, GetParam());
}

// A second call starts from the state that the first one left.
TEST_P(Conformance, ConvolutionTakesABatch) {
  const Values x = random_values(kRows, 40);
  const Convolution convolution{random_values(4, 40).rows.data, 4};
  const auto run = [&](bool together) {
    const MixedBatch batch(*device, 0, sizeof(float) * 3 * 40);
    const Rows out = copy_of(x);
    for (size_t i = 0; i < 2; ++i) {
      batch.call(together,
                 [&](SequenceBatch sequences) { device->convolve(out, convolution, sequences); });
    }
    return fetch(out);
  };
  expect_same(run(true), run(false), x, GetParam());
}

TEST_P(Conformance, DeltaRuleTakesABatch) {
  const DeltaRuleShape shape{1, 2, 12, 10};
  const Values qkv = random_values(kRows, 2 * shape.key_width() + shape.value_width());
  const Values gates = random_values(kRows, shape.value_heads);
  const Values rates = place({-0.1F, -1}, 2);
  const Values before = random_values(kRows, shape.value_width());
  const auto run = [&](bool together) {
    const MixedBatch batch(*device, 0, device->delta_rule_state_bytes(shape));
    const Rows out = copy_of(before);
    for (size_t i = 0; i < 2; ++i) {
      const DeltaRuleInputs inputs{copy_of(qkv), copy_of(gates), copy_of(gates), rates.rows.data,
                                   rates.rows.data};
      batch.call(together, [&](SequenceBatch sequences) {
        device->delta_rule(shape, inputs, sequences, out);
      });
    }
    return fetch(out);
  };
  expect_same(run(true), run(false), before, GetParam());
}

}  // namespace
}  // namespace spillway
