#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "device/conformance.h"

namespace spillway {
namespace {

struct TableShape {
  size_t per_page = 0;  // 0: there is no table
  size_t tokens_per_entry = 1;
  size_t offset = 256;  // in each page
};

// Pages in which NaNs stand for what has not been stored. They lie in no particular order.
class TestTable {
 public:
  TestTable(Device& device, const TableShape& shape, size_t width, size_t entries) {
    if (shape.per_page == 0) return;
    const size_t page_bytes =
        round_up(shape.offset + shape.per_page * width * device.latent_value_bytes(), 256);
    pages_.resize(std::max<size_t>(ceil_div(entries, shape.per_page), 1));
    memory_ = device.allocate(pages_.size() * page_bytes);
    device.upload(std::vector(pages_.size() * page_bytes, std::byte{0xFF}), memory_->data());
    for (size_t i = 0; i < pages_.size(); ++i)
      pages_[i] = memory_->data() + (pages_.size() - 1 - i) * page_bytes;
    table_ = {{width, shape.per_page, shape.tokens_per_entry}, {pages_, shape.offset}};
  }

  const LatentKvTable& operator*() const { return table_; }
  float* first_page() const {
    return pages_.empty() ? nullptr : reinterpret_cast<float*>(pages_[0] + table_.state.offset);
  }

 private:
  std::unique_ptr<Buffer> memory_;
  std::vector<uint8_t*> pages_;
  LatentKvTable table_;
};

size_t seen(const TableShape& shape, size_t position) {
  return shape.per_page == 0 ? 0 : (position + 1) / shape.tokens_per_entry;
}

double dot(const float* first, const float* second, size_t width) {
  double sum = 0;
  for (size_t i = 0; i < width; ++i) sum += double{first[i]} * second[i];
  return sum;
}

struct AttentionCase {
  size_t heads, width, value_width;
  size_t position, tokens;
  TableShape table;
  size_t listed = 0;
  size_t window = 0;
  bool sinks = false;
  float deviation = 1;  // of the scores
};

// The most rows in a call. The ring has no more room than they need.
constexpr size_t kRowsAtOnce = 9;

// A list for each row that needs one, and NaNs for the others.
std::vector<float> random_lists(const AttentionCase& test, std::mt19937& random) {
  std::vector<float> lists(test.tokens * test.listed, NAN);
  for (size_t row = 0; row < test.tokens; ++row) {
    std::vector<float> all(seen(test.table, test.position + row));
    std::iota(all.begin(), all.end(), 0);
    if (all.size() <= test.listed) continue;
    std::ranges::sample(all, lists.data() + row * test.listed, static_cast<ptrdiff_t>(test.listed),
                        random);
  }
  return lists;
}

struct AttentionData {
  Values queries;
  Values table;
  Values ring;  // an entry for each position
  Values sinks;
  std::vector<float> lists;
};

std::vector<const float*> entries_of(const AttentionCase& test, const AttentionData& data,
                                     size_t row) {
  const size_t position = test.position + row;
  const size_t visible = seen(test.table, position);
  const bool listed = test.listed > 0 && visible > test.listed;
  std::vector<const float*> entries;
  for (size_t i = 0; i < (listed ? test.listed : visible); ++i) {
    const size_t index = listed ? static_cast<size_t>(data.lists[row * test.listed + i]) : i;
    entries.push_back(&data.table.host[index * test.width]);
  }
  for (size_t back = 0; back < test.window && back <= position; ++back) {
    entries.push_back(&data.ring.host[(position - back) * test.width]);
  }
  return entries;
}

std::vector<double> slow_attention(const AttentionCase& test, const AttentionData& data,
                                   double scale) {
  std::vector<double> out(test.tokens * test.heads * test.value_width);
  for (size_t query = 0; query < test.tokens * test.heads; ++query) {
    const std::span sums = std::span(out).subspan(query * test.value_width, test.value_width);
    double total = test.sinks ? std::exp(data.sinks.at(0, query % test.heads)) : 0;
    for (const float* entry : entries_of(test, data, query / test.heads)) {
      const double weight =
          std::exp(scale * dot(&data.queries.host[query * test.width], entry, test.width));
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * entry[i];
      total += weight;
    }
    for (double& sum : sums) sum = total > 0 ? sum / total : 0;
  }
  return out;
}

// In calls of `step` rows. The table has all its entries at once, and must hide the later ones.
void attend(Device& device, const AttentionCase& test, const AttentionData& data,
            SparseAttention attention, size_t step, Rows out) {
  const TestTable table(device, test.table, test.width, data.table.rows.count);
  const size_t ring_entries = test.window > 0 ? test.window + kRowsAtOnce - 1 : 0;
  const TestTable ring(device, {ring_entries}, test.width, ring_entries);
  attention.table = (*table).layout();
  attention.ring = (*ring).layout();
  const auto store = [&](const TestTable& to, const Values& entries, size_t first, size_t count) {
    if ((*to).width > 0) device.store_latent_kv(entries.rows.slice(first, count), *to, first);
  };
  in_pieces(data.table.rows.count,
            [&](size_t first, size_t count) { store(table, data.table, first, count); });
  const size_t earlier = std::min(test.position, test.window);
  store(ring, data.ring, test.position - earlier, earlier);

  const Rows lists = attention.chosen;
  for (size_t first = 0; first < test.tokens; first += step) {
    const size_t count = std::min(step, test.tokens - first);
    store(ring, data.ring, test.position + first, count);
    attention.chosen = lists.slice(first, count);
    const SequenceRows sequence{0, count, test.position + first, (*table).state, ring.first_page()};
    device.sparse_attention(data.queries.rows.slice(first, count), attention, {&sequence, 1},
                            out.slice(first, count));
  }
}

TEST_P(Conformance, AttendsToListedEntriesAndAWindow) {
  for (const AttentionCase& test : std::vector<AttentionCase>{
           // GLM's and DeepSeek's shapes, where lists begin.
           {64, 576, 512, 149, 2, {128}, 150},
           {64, 512, 512, 162, 2, {32, 4}, 40, 128, true},
           // From the start of a sequence, with a table that is empty at first.
           {3, 24, 16, 0, 50, {2, 4}, 5, 7, true},
           {2, 8, 8, 0, 6, {2, 4}},
           // A window alone, and a table with one entry to a page.
           {33, 136, 72, 1000, 11, {}, 0, 35, true},
           {5, 64, 64, 1150, 4, {1, 128}, 0, 3},
           // More pages than fit in a kernel's arguments, more splits than one thread merges, and
           // scores whose powers overflow.
           {2, 16, 8, 5000, 1, {16}},
           {17, 40, 40, 300, 3, {128}, 0, 0, true, 40},
           // What tensor cores do not take.
           {5, 21, 16, 70, 10, {16}, 33, 4, true},
           {2, 32, 32, 70, 2, {16, 1, 4}},
           {kMaxLatentHeads, 8, 8, 40, 1, {16}},
           {1, kMaxLatentWidth, kMaxLatentWidth, 140, 2, {128}}}) {
    SCOPED_TRACE(fmt::format("{} heads of {}", test.heads, test.width));
    const size_t end = test.position + test.tokens;
    const AttentionData data{spaced(random_values(test.tokens, test.heads * test.width)),
                             random_values(seen(test.table, end - 1), test.width),
                             random_values(test.window > 0 ? end : 0, test.width),
                             random_values(1, test.heads, 4 * test.deviation),
                             random_lists(test, random)};
    const SparseAttention attention{
        .heads = test.heads,
        .scale = test.deviation / std::sqrt(static_cast<float>(test.width)),
        .chosen = test.listed > 0 ? spaced(place(data.lists, test.listed)).rows : Rows{},
        .window = test.window,
        .sinks = test.sinks ? data.sinks.rows.data : nullptr,
    };
    const Rows together = unwritten_spaced(test.tokens, test.heads * test.value_width);
    const Rows apart = unwritten(test.tokens, together.width);
    attend(*device, test, data, attention, kRowsAtOnce, together);
    attend(twin(), test, data, attention, 1, apart);

    const std::vector<double> expected = slow_attention(test, data, attention.scale);
    for (const Rows out : {together, apart}) {
      expect_near(
          out, [&](size_t r, size_t c) { return expected[r * out.width + c]; },
          (GetParam().rounds ? 2e-3 : 1e-5) * test.deviation);
    }
    expect_gaps_unwritten(together);
    expect_same_bits_if_promised(together, apart);
  }
}

struct SelectionCase {
  size_t heads, width, listed;
  size_t position, tokens;
  TableShape keys;
  int range;          // of the whole numbers that everything is made of
  size_t period = 0;  // keys after which the pages go round, if they do
};

struct SelectionData {
  Values queries;
  Values head_weights;
  Values keys;
};

std::vector<float> slow_selection(const SelectionCase& test, const SelectionData& data,
                                  size_t row) {
  std::vector<double> scores(data.keys.rows.count);
  for (size_t key = 0; key < scores.size(); ++key) {
    for (size_t head = 0; head < test.heads; ++head) {
      const float* query = &data.queries.host[(row * test.heads + head) * test.width];
      scores[key] += data.head_weights.at(row, head) *
                     std::max(dot(query, &data.keys.host[key * test.width], test.width), 0.0);
    }
  }
  std::vector<float> order(seen(test.keys, test.position + row));
  std::iota(order.begin(), order.end(), 0);
  const auto merit = [&](float key) {
    return std::pair(scores[static_cast<size_t>(key) % scores.size()], -key);
  };
  std::ranges::nth_element(order, order.begin() + static_cast<ptrdiff_t>(test.listed),
                           std::greater{}, merit);
  order.resize(test.listed);
  std::ranges::sort(order);
  return order;
}

// Small whole numbers make every score exact, so there is one right answer.
TEST_P(Conformance, SelectsTheHighestScoresAndBreaksTiesEarly) {
  for (const SelectionCase& test : std::vector<SelectionCase>{
           // GLM's and DeepSeek's shapes. Scores differ down to their last bits.
           {32, 128, 100, 290, 10, {128}, 20},
           {64, 128, 33, 598, 5, {32, 4}, 20},
           // From the start of a sequence. Most scores are ties, and many are zeros of either sign.
           {1, 8, 5, 0, 70, {16}, 1},
           {3, 40, 6, 20, 30, {2, 4}, 1},
           {kMaxLatentHeads, 8, 1, 40, 3, {16}, 2},
           // More pages than fit in a kernel's arguments, and pages that go round.
           {2, 16, 2048, 9000, 2, {32}, 9},
           {2, 8, 700, 2500, 1, {16}, 3, 48},
           // What tensor cores do not take.
           {5, 21, 9, 300, 3, {16}, 3},
           {2, 136, 9, 40, 3, {16}, 3}}) {
    SCOPED_TRACE(fmt::format("{} heads of {}", test.heads, test.width));
    const auto whole_numbers = [&](size_t count, size_t width) {
      std::uniform_int_distribution<int> number(-test.range, test.range);
      std::vector<float> host(count * width);
      for (float& value : host) value = static_cast<float>(number(random));
      return place(std::move(host), width);
    };
    const size_t stored =
        test.period > 0 ? test.period : seen(test.keys, test.position + test.tokens - 1);
    const SelectionData data{spaced(whole_numbers(test.tokens, test.heads * test.width)),
                             spaced(whole_numbers(test.tokens, test.heads)),
                             whole_numbers(stored, test.width)};
    const TestTable keys(*device, test.keys, test.width, stored);
    device->store_latent_kv(data.keys.rows, *keys, 0);
    const auto select = [&](Device& on, Rows chosen, size_t first, size_t count) {
      on.index_top_k(data.queries.rows.slice(first, count),
                     data.head_weights.rows.slice(first, count), *keys, test.position + first,
                     chosen.slice(first, count));
    };
    const Rows whole = unwritten_spaced(test.tokens, test.listed);
    const Rows pieces = unwritten(test.tokens, test.listed);
    select(*device, whole, 0, test.tokens);
    in_pieces(test.tokens,
              [&](size_t first, size_t count) { select(twin(), pieces, first, count); });

    for (size_t row = 0; row < test.tokens; ++row) {
      for (const Rows chosen : {whole.slice(row, 1), pieces.slice(row, 1)}) {
        if (seen(test.keys, test.position + row) <= test.listed) {
          expect_unwritten(chosen);
        } else {
          ASSERT_EQ(fetch(chosen).host, slow_selection(test, data, row)) << "row " << row;
        }
      }
    }
    expect_gaps_unwritten(whole);
  }
}

double slow_compression(const Compression& shape, const Values& values, const Values& scores,
                        const Values& bias, size_t entry, size_t channel) {
  double sum = 0;
  double total = 0;
  const auto add_block = [&](size_t block, size_t column) {
    for (size_t place = 0; place < shape.ratio; ++place) {
      const size_t token = block * shape.ratio + place;
      const double weight = std::exp(scores.at(token, column) + bias.at(place, column));
      sum += weight * values.at(token, column);
      total += weight;
    }
  };
  if (shape.overlap && entry > 0) add_block(entry - 1, channel);
  add_block(entry, shape.overlap ? shape.width + channel : channel);
  return sum / total;
}

TEST_P(Conformance, CompressesBlocksInAnyPieces) {
  struct Case {
    Compression shape;
    size_t tokens;
    float deviation;  // a large one overflows a careless softmax
  };
  for (auto [shape, tokens, deviation] : {Case{{4, 131, true}, 70, 1},
                                          {{128, 70}, 390, 1},
                                          {{3, 5, true}, 40, 60},
                                          {{3, 1}, 40, 60},
                                          {{1, 2, true}, 9, 1}}) {
    SCOPED_TRACE(fmt::format("blocks of {}, {} wide", shape.ratio, shape.width));
    const Values values = spaced(random_values(tokens, shape.input_width()));
    const Values scores = spaced(random_values(tokens, shape.input_width(), deviation));
    const Values bias = random_values(shape.ratio, shape.input_width());
    shape.bias = bias.rows.data;
    const size_t entries = tokens / shape.ratio;
    // `longest` rows at first, and then pieces of any length up to that.
    const auto compress = [&](Device& on, size_t longest) {
      float* state = upload(std::vector<float>(shape.state_floats()));
      const Rows out = unwritten_spaced(entries + 1, shape.width);
      for (size_t first = 0, count = longest; first < tokens; first += count) {
        if (first > 0) count = std::min<size_t>(random() % longest + 1, tokens - first);
        on.compress(values.rows.slice(first, count), scores.rows.slice(first, count), shape, state,
                    first, out.slice(first / shape.ratio, shape.completed(first, count)));
      }
      expect_gaps_unwritten(out);
      expect_unwritten(out.slice(entries, 1));
      return out.slice(0, entries);
    };
    const auto expected = [&](size_t r, size_t c) {
      return slow_compression(shape, values, scores, bias, r, c);
    };
    const Rows whole = compress(*device, tokens);
    expect_near(whole, expected, 3e-6 * deviation);
    for (const size_t longest : {size_t{1}, size_t{5}, tokens / 2}) {
      const Rows pieces = compress(twin(), longest);
      expect_near(pieces, expected, 3e-6 * deviation);
      expect_same_bits_if_promised(whole, pieces);
    }
  }
}

}  // namespace
}  // namespace spillway
