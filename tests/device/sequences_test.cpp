#include <algorithm>
#include <numeric>

#include "device/conformance.h"

namespace spillway {
namespace {

// Calls `run(first, count)` for pieces of 1, 2, 4 ... rows.
void in_pieces(size_t rows, const std::function<void(size_t, size_t)>& run) {
  for (size_t first = 0, count = 1; first < rows; first += count, count *= 2) {
    run(first, std::min(count, rows - first));
  }
}

std::vector<double> slow_attention(const AttentionShape& shape, const Values& q, const Values& k,
                                   const Values& v, size_t row, size_t position) {
  const size_t size = shape.head_size;
  std::vector<double> out(shape.heads * size);
  for (size_t head = 0; head < shape.heads; ++head) {
    const size_t kv = head / (shape.heads / shape.kv_heads) * size;
    double total = 0;
    for (size_t seen = 0; seen <= position; ++seen) {
      double score = 0;
      for (size_t i = 0; i < size; ++i) score += q.at(row, head * size + i) * k.at(seen, kv + i);
      const double weight = std::exp(score * shape.scale);
      for (size_t i = 0; i < size; ++i) out[head * size + i] += weight * v.at(seen, kv + i);
      total += weight;
    }
    for (size_t i = 0; i < size; ++i) out[head * size + i] /= total;
  }
  return out;
}

TEST_P(Conformance, AttentionAcrossPagesInAnyPieces) {
  constexpr size_t kTokens = 590;
  for (const AttentionShape shape : {AttentionShape{6, 2, 10, 0.4F}, {1, 1, 70, 0.1F}}) {
    const Values q = random_values(kTokens, shape.heads * shape.head_size);
    const Values k = random_values(kTokens, shape.kv_heads * shape.head_size);
    const Values v = random_values(kTokens, k.rows.width);
    std::vector<uint8_t*> pages(ceil_div(kTokens, kPageTokens));
    // NaNs stand for what a rewound sequence leaves behind.
    const std::vector<uint8_t> stale(4096 + device->attention_page_bytes(shape), 0xFF);
    for (uint8_t*& page : pages) page = upload(stale);
    const auto attend = [&](Rows out, size_t first, size_t count) {
      device->attention(shape, q.rows.slice(first, count), k.rows.slice(first, count),
                        v.rows.slice(first, count), {pages, 4096}, first, out.slice(first, count));
    };
    const Rows pieces = unwritten(kTokens, q.rows.width);
    const Rows whole = unwritten(kTokens, q.rows.width);
    in_pieces(kTokens, [&](size_t first, size_t count) { attend(pieces, first, count); });
    attend(whole, 0, kTokens);

    ASSERT_EQ(fetch(whole).host, fetch(pieces).host);
    for (const size_t row : {0, 1, 31, 32, 127, 128, 300, 511, 512, 589}) {
      const auto expected = slow_attention(shape, q, k, v, row, row);
      expect_near(
          whole.slice(row, 1), [&](size_t, size_t c) { return expected[c]; },
          GetParam().rounds ? 2e-3 : 1e-5);
    }
  }
}

TEST_P(Conformance, AttentionOverALongContext) {
  constexpr size_t kTokens = 17'000;
  const AttentionShape shape{2, 1, 4, 2};
  const Values q = random_values(1, 8);
  const Values k = random_values(kTokens, 4);
  const Values v = random_values(kTokens, 4);
  std::vector<uint8_t*> pages(ceil_div(kTokens, kPageTokens));
  for (uint8_t*& page : pages)
    page = upload(std::vector<uint8_t>(device->attention_page_bytes(shape)));
  const Rows out = unwritten(kPageTokens, 8);
  const Rows same_query{q.rows.data, kPageTokens, 8, 0};
  // A page's keys and values land in the first page, which is therefore each one in turn.
  for (size_t first = 0; first < kTokens; first += kPageTokens) {
    const size_t count = std::min(kPageTokens, kTokens - first);
    device->attention(shape, same_query.slice(0, count), k.rows.slice(first, count),
                      v.rows.slice(first, count), {{&pages[first / kPageTokens], 1}}, 0, out);
  }
  device->attention(shape, q.rows, k.rows.slice(kTokens - 1, 1), v.rows.slice(kTokens - 1, 1),
                    {pages}, kTokens - 1, out);
  const auto expected = slow_attention(shape, q, k, v, 0, kTokens - 1);
  expect_near(
      out.slice(0, 1), [&](size_t, size_t c) { return expected[c]; },
      GetParam().rounds ? 5e-3 : 1e-5);
}

TEST_P(Conformance, ConvolutionCarriesItsTail) {
  constexpr size_t kChannels = 531;
  for (const size_t taps : {2, 4}) {
    const Values x = random_values(11, kChannels);
    const Values weights = random_values(taps, kChannels);
    float* tail = upload(std::vector<float>((taps - 1) * kChannels));
    in_pieces(11, [&](size_t first, size_t count) {
      device->convolve(x.rows.slice(first, count), {weights.rows.data, taps}, tail);
    });
    const auto expected = [&](size_t r, size_t c) {
      double sum = 0;
      for (size_t back = 0; back < taps && back <= r; ++back) {
        sum += x.at(r - back, c) * weights.at(taps - 1 - back, c);
      }
      return silu(sum);
    };
    expect_near(x.rows, expected, 2e-6);
  }
}

std::vector<double> unit_vector(const Values& values, size_t row, size_t first, size_t size) {
  double squares = 1e-6;
  for (size_t i = 0; i < size; ++i) squares += std::pow(values.at(row, first + i), 2);
  std::vector<double> unit(size);
  for (size_t i = 0; i < size; ++i) unit[i] = values.at(row, first + i) / std::sqrt(squares);
  return unit;
}

TEST_P(Conformance, DeltaRuleInBothHeadOrders) {
  constexpr size_t kTokens = 13;
  for (const bool tiled : {false, true}) {
    using Order = DeltaRuleShape::HeadOrder;
    const DeltaRuleShape shape{2, 6, 11, 37, tiled ? Order::kTiled : Order::kGrouped};
    const Values qkv = random_values(kTokens, 2 * shape.key_width() + shape.value_width());
    const Values a = random_values(kTokens, 6, 3);
    const Values b = random_values(kTokens, 6);
    const Values rate = place({-0.1F, -1, -2, -0.01F, -0.5F, -9}, 6);
    const Values bias = random_values(1, 6);
    float* state = upload(std::vector<float>(device->delta_rule_state_bytes(shape) / 4));
    const Rows out = unwritten(kTokens, shape.value_width());
    in_pieces(kTokens, [&](size_t first, size_t count) {
      device->delta_rule(shape,
                         {qkv.rows.slice(first, count), a.rows.slice(first, count),
                          b.rows.slice(first, count), rate.rows.data, bias.rows.data},
                         state, out.slice(first, count));
    });

    // Runs one column of one head's state up to a token.
    const auto expected = [&](size_t last, size_t column) {
      const size_t head = column / shape.value_size;
      const size_t key_at = (tiled ? head % 2 : head / 3) * shape.key_size;
      std::vector<double> cells(shape.key_size);
      for (size_t t = 0; t <= last; ++t) {
        const auto key = unit_vector(qkv, t, shape.key_width() + key_at, shape.key_size);
        const double step = std::log1p(std::exp(a.at(t, head) + bias.at(0, head)));
        for (double& cell : cells) cell *= std::exp(rate.at(0, head) * step);
        const double recalled = std::inner_product(key.begin(), key.end(), cells.begin(), 0.0);
        const double delta =
            sigmoid(b.at(t, head)) * (qkv.at(t, 2 * shape.key_width() + column) - recalled);
        for (size_t i = 0; i < cells.size(); ++i) cells[i] += key[i] * delta;
      }
      const auto query = unit_vector(qkv, last, key_at, shape.key_size);
      return std::inner_product(query.begin(), query.end(), cells.begin(), 0.0) /
             std::sqrt(shape.key_size);
    };
    expect_near(out, expected, 2e-6);
  }
}

}  // namespace
}  // namespace spillway
