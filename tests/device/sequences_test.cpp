#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "device/accelerator.h"
#include "device/conformance.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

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
                        v.rows.slice(first, count), one_sequence(count, first, {pages, 4096}),
                        out.slice(first, count));
    };
    const Rows pieces = unwritten(kTokens, q.rows.width);
    const Rows whole = unwritten(kTokens, q.rows.width);
    in_pieces(kTokens, [&](size_t first, size_t count) { attend(pieces, first, count); });
    attend(whole, 0, kTokens);

    if (GetParam().same_bits) {
      ASSERT_EQ(fetch(whole).host, fetch(pieces).host);
    }
    for (const size_t row : {0, 1, 31, 32, 127, 128, 255, 256, 300, 511, 512, 589}) {
      const auto expected = slow_attention(shape, q, k, v, row, row);
      for (const Rows out : {whole, pieces}) {
        expect_near(
            out.slice(row, 1), [&](size_t, size_t c) { return expected[c]; },
            GetParam().rounds ? 2e-3 : 1e-5);
      }
    }
  }
}

TEST_P(Conformance, AttentionWithHeadsOfEverySize) {
  // A prompt, one token, a draft, and a longer prompt that starts in the middle of a page.
  constexpr std::array<size_t, 4> kSteps{70, 1, 4, 59};
  constexpr size_t kTokens = 134;
  for (const AttentionShape shape : {AttentionShape{3, 1, 2, 0.7F},
                                     {2, 2, 33, 0.17F},
                                     {4, 2, 64, 0.125F},
                                     {5, 1, 128, 0.09F},
                                     {8, 1, 256, 0.0625F},
                                     {2, 2, 258, 0.06F},
                                     {1, 1, 1024, 0.03F}}) {
    SCOPED_TRACE(shape.head_size);
    const size_t width = shape.heads * shape.head_size;
    const size_t kv_width = shape.kv_heads * shape.head_size;
    const Values q = random_values(kTokens, width);
    const Values k = random_values(kTokens, kv_width);
    const Values v = random_values(kTokens, kv_width);
    const std::vector<uint8_t> stale(device->attention_page_bytes(shape), 0xFF);
    const std::array pages{upload(stale), upload(stale)};
    const Rows padded = unwritten(kTokens, width + 1);
    const Rows out = padded.columns(1, width);
    size_t first = 0;
    for (const size_t count : kSteps) {
      device->attention(shape, q.rows.slice(first, count), k.rows.slice(first, count),
                        v.rows.slice(first, count), one_sequence(count, first, {pages}),
                        out.slice(first, count));
      first += count;
    }
    for (const size_t row : {0, 15, 16, 33, 69, 70, 71, 74, 75, 100, 128, 133}) {
      const auto expected = slow_attention(shape, q, k, v, row, row);
      expect_near(
          out.slice(row, 1), [&](size_t, size_t c) { return expected[c]; },
          GetParam().rounds ? 2e-3 : 1e-5);
      EXPECT_TRUE(std::isnan(fetch(padded.slice(row, 1)).host[0]));
    }
  }
}

// Where all vectors point one way and all weights are equal, integer sums are at their largest.
TEST_P(Conformance, AttentionToIdenticalTokensGivesTheirValue) {
  constexpr size_t kTokens = 2 * kPageTokens;
  for (const auto& [size, used] : {std::pair<size_t, size_t>{64, 1}, {64, 64}, {1024, 1024}}) {
    const AttentionShape shape{1, 1, size, 1e-4F};
    std::vector<float> host(kTokens * size);
    for (size_t i = 0; i < host.size(); ++i) host[i] = i % size < used ? -3 : 0;
    const Values x = place(host, size);
    const std::vector<uint8_t> stale(device->attention_page_bytes(shape), 0xFF);
    const std::array pages{upload(stale), upload(stale)};
    const Rows out = unwritten(kTokens, size);
    device->attention(shape, x.rows, x.rows, x.rows, one_sequence(kTokens, 0, {pages}), out);
    expect_near(
        out, [&](size_t r, size_t c) { return x.at(r, c); }, GetParam().rounds ? 2e-3 : 1e-5);
  }
}

// Pages may be shared, so a few distinct ones make a context of any length.
TEST_P(Conformance, AttentionSplitsContextsOfRepeatedPages) {
  constexpr size_t kDistinct = 3;
  struct Case {
    AttentionShape shape;
    size_t pages;
    size_t rows;
  };
  for (const auto& [shape, page_count, rows] : {Case{{8, 1, 256, 0.125F}, 9, 1},
                                                {{16, 2, 256, 0.125F}, 5, 5},
                                                {{40, 1, 128, 0.2F}, 7, 1},
                                                {{1, 1, 300, 0.1F}, 9, 2},
                                                {{2, 1, 8, 0.5F}, 300, 1}}) {
    SCOPED_TRACE(shape.head_size);
    const size_t width = shape.heads * shape.head_size;
    const size_t kv_width = shape.kv_heads * shape.head_size;
    const size_t position = page_count * kPageTokens;
    const auto repeated = [&] {
      std::vector<float> host = random_values(kDistinct * kPageTokens, kv_width).host;
      const size_t period = host.size();
      host.resize((position + rows) * kv_width);
      for (size_t i = period; i < host.size(); ++i) host[i] = host[i - period];
      return place(std::move(host), kv_width);
    };
    const Values q = random_values(rows, width);
    const Values k = repeated();
    const Values v = repeated();
    const Rows out = unwritten(kPageTokens, width);
    const std::vector<uint8_t> stale(device->attention_page_bytes(shape), 0xFF);
    // What a page holds does not depend on the query heads, so one for each key head will do.
    const AttentionShape filler{shape.kv_heads, shape.kv_heads, shape.head_size};
    std::vector<uint8_t*> pages;
    for (size_t first = 0; first < kDistinct * kPageTokens; first += kPageTokens) {
      pages.push_back(upload(stale));
      const Rows keys = k.rows.slice(first, kPageTokens);
      device->attention(filler, keys, keys, v.rows.slice(first, kPageTokens),
                        one_sequence(kPageTokens, 0, {{&pages.back(), 1}}), out);
    }
    while (pages.size() < page_count) pages.push_back(pages[pages.size() - kDistinct]);
    pages.push_back(upload(stale));

    device->attention(shape, q.rows, k.rows.slice(position, rows), v.rows.slice(position, rows),
                      one_sequence(rows, position, {pages}), out.slice(0, rows));
    for (size_t row = 0; row < rows; ++row) {
      const auto expected = slow_attention(shape, q, k, v, row, position + row);
      expect_near(
          out.slice(row, 1), [&](size_t, size_t c) { return expected[c]; },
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
                      v.rows.slice(first, count),
                      one_sequence(count, 0, {{&pages[first / kPageTokens], 1}}), out);
  }
  device->attention(shape, q.rows, k.rows.slice(kTokens - 1, 1), v.rows.slice(kTokens - 1, 1),
                    one_sequence(1, kTokens - 1, {pages}), out);
  const auto expected = slow_attention(shape, q, k, v, 0, kTokens - 1);
  expect_near(
      out.slice(0, 1), [&](size_t, size_t c) { return expected[c]; },
      GetParam().rounds ? 5e-3 : 1e-5);
}

// What a KV cache of int8 holds in their place.
Values rounded_to_int8(Values values, size_t head_size) {
  for (size_t head = 0; head < values.host.size(); head += head_size) {
    for (size_t first = 0; first < head_size; first += 32) {
      const std::span group(&values.host[head + first], std::min<size_t>(32, head_size - first));
      const auto [low, high] = std::ranges::minmax(group);
      const float scale = static_cast<_Float16>(std::max(-low, high) / 127);
      for (float& value : group) value = scale == 0 ? 0 : std::rint(value / scale) * scale;
    }
  }
  return values;
}

TEST_P(Conformance, AttentionToInt8) {
  struct Case {
    AttentionShape shape;
    size_t tokens;
  };
  for (auto [shape, tokens] : {Case{{4, 2, 10, 0.3F}, 140},
                               {{1, 1, 64, 0.12F}, 530},
                               {{3, 1, 70, 0.12F}, 50},
                               {{2, 1, 256, 0.06F}, 140},
                               {{2, 2, 290, 0.06F}, 50}}) {
    SCOPED_TRACE(shape.head_size);
    shape.kv = KvType::kInt8;
    const Values q = random_values(tokens, shape.heads * shape.head_size);
    // Groups differ in size, and some are all zeros.
    const auto uneven = [&] {
      const size_t width = shape.kv_heads * shape.head_size;
      std::vector<float> host = random_values(tokens, width).host;
      for (size_t i = 0; i < host.size(); ++i) {
        host[i] *= static_cast<float>((i / width + i % width / 32 + 1) % 5) / 4;
      }
      return place(std::move(host), width);
    };
    const Values k = uneven();
    const Values v = uneven();
    std::vector<uint8_t*> pages(ceil_div(tokens, kPageTokens));
    const std::vector<uint8_t> stale(device->attention_page_bytes(shape), 0xFF);
    for (uint8_t*& page : pages) page = upload(stale);
    const auto attend = [&](Device& on, Rows out, size_t first, size_t count) {
      on.attention(shape, q.rows.slice(first, count), k.rows.slice(first, count),
                   v.rows.slice(first, count), one_sequence(count, first, {pages}),
                   out.slice(first, count));
    };
    const Rows pieces = unwritten(tokens, q.rows.width);
    in_pieces(tokens - 1,
              [&](size_t first, size_t count) { attend(*device, pieces, first, count); });
    attend(*device, pieces, tokens - 1, 1);
    if (GetParam().same_bits) {
      const Rows whole = unwritten(tokens, q.rows.width);
      attend(twin(), whole, 0, tokens);
      expect_same_bits_if_promised(pieces, whole);
    }

    const Values held_k = rounded_to_int8(k, shape.head_size);
    const Values held_v = rounded_to_int8(v, shape.head_size);
    for (const size_t row : {size_t{0}, size_t{4}, size_t{33}, tokens - 2, tokens - 1}) {
      const auto expected = slow_attention(shape, q, held_k, held_v, row, row);
      expect_near(
          pieces.slice(row, 1), [&](size_t, size_t c) { return expected[c]; },
          GetParam().rounds && !GetParam().same_bits ? 2e-3 : 1e-5);
    }
  }
}

TEST_P(Conformance, Int8KvIsSmallTakesNoiseAndHidesNoNan) {
  const AttentionShape shape{1, 1, 64, 0.125F, KvType::kInt8};
  const size_t bytes = device->attention_page_bytes(shape);
  EXPECT_EQ(bytes, 2 * kPageTokens * (64 + 2 * 2));
  // A benchmark fills pages with such F16 numbers, whatever their layout.
  std::vector<uint16_t> noise(bytes / 2);
  for (uint16_t& half : noise) half = 0x3400 + (random() & 0x87FF);
  const Values x = random_values(1, 64);
  const auto is_finite = [&](const AttentionShape& as, void* page, Rows values, size_t position) {
    const Rows out = unwritten(1, 64);
    const std::array pages{static_cast<uint8_t*>(page)};
    device->attention(as, x.rows, x.rows, values, one_sequence(1, position, {pages}), out);
    return std::ranges::all_of(fetch(out).host, [](float value) { return std::isfinite(value); });
  };
  EXPECT_TRUE(is_finite(shape, upload(noise), x.rows, kPageTokens - 1));

  std::vector<float> spoilt = x.host;
  spoilt[40] = NAN;
  const Rows values = place(spoilt, 64).rows;
  const AttentionShape plain{1, 1, 64, 0.125F};
  uint8_t* page = upload(std::vector<uint8_t>(device->attention_page_bytes(plain)));
  EXPECT_FALSE(is_finite(plain, page, values, 0));
  EXPECT_FALSE(is_finite(shape, page, values, 0));
}

// Gives each sequence its next tokens, and returns how many rows that makes.
size_t go_on(std::span<SequenceRows> sequences, std::span<const size_t> counts) {
  size_t rows = 0;
  for (size_t i = 0; i < counts.size(); rows += counts[i++]) {
    sequences[i] = {rows, counts[i], sequences[i].end_position()};
  }
  return rows;
}

TEST_P(Conformance, RopeAndAttendEqualsItsOperations) {
  struct Case {
    AttentionShape shape;
    Rope rope;
    bool normed;
    bool gated;
  };
  constexpr auto kAdjacent = Rope::Pairing::kAdjacent;
  const double tolerance = GetParam().rounds ? 2e-3 : 1e-5;
  // Three sequences: prompts, and then a token, a draft and a prompt together.
  using Step = std::array<size_t, 3>;
  constexpr std::array kSteps{Step{2, 35, 1}, Step{1, 2, 20}};
  for (auto [shape, rope, normed, gated] :
       {Case{{4, 2, 256, 0.06F}, {.pairs = 32}, true, true},
        {{6, 2, 33, 0.17F}, {.pairs = 9, .magnitude = 1.2F, .first = 5}, true, true},
        {{2, 1, 128, 0.09F}, {.pairs = 64}, true, false},
        {{3, 3, 64, 0.12F}, {.pairs = 32, .pairing = kAdjacent}, false, false},
        {{2, 1, 300, 0.06F}, {.pairs = 150, .pairing = kAdjacent}, true, true}}) {
    SCOPED_TRACE(shape.head_size);
    const size_t size = shape.head_size;
    const size_t width = shape.heads * size;
    const size_t parts = gated ? 2 : 1;
    rope.head_size = size;
    rope.frequencies = random_values(1, rope.pairs).rows.data;
    AttentionInputs inputs{.rope = rope};
    if (normed) {
      inputs.query_norm = {random_values(1, size).rows.data, 0.1F};
      inputs.key_norm = {random_values(1, size).rows.data, 0.3F};
    }
    const std::vector<uint8_t> stale(device->attention_page_bytes(shape), 0xFF);
    std::array<std::array<uint8_t*, 3>, 2> pages{};  // [fused, sequence]
    for (auto& own : pages) std::ranges::generate(own, [&] { return upload(stale); });

    std::array<SequenceRows, 3> sequences{};
    for (const Step& counts : kSteps) {
      const size_t rows = go_on(sequences, counts);
      const Values projected = random_values(rows, parts * width);
      const Values k = random_values(rows, shape.kv_heads * size);
      const Values v = random_values(rows, k.rows.width);
      const auto run = [&](bool fused) {
        for (size_t i = 0; i < counts.size(); ++i) sequences[i].pages = {{&pages[fused][i], 1}};
        const Rows given = copy_of(projected);
        const Rows heads = given.heads(parts * size);
        inputs.query_heads = heads.columns(0, size);
        inputs.queries = gated ? unwritten(rows, width) : given;
        inputs.keys = copy_of(k);
        inputs.values = copy_of(v);
        inputs.gates = heads.columns(size, size).slice(0, (parts - 1) * heads.count);
        const Rows out = unwritten(rows, width);
        if (fused) {
          device->rope_and_attend(shape, inputs, sequences, out);
        } else {
          device->Device::rope_and_attend(shape, inputs, sequences, out);
        }
        return out;
      };
      const Values composed = fetch(run(false));
      expect_near(run(true), [&](size_t r, size_t c) { return composed.at(r, c); }, tolerance);
    }
  }
}

TEST_P(Conformance, RopeAndAttendDecodesInThreeKernels) {
  const auto* gpu = dynamic_cast<Accelerator*>(device.get());
  if (gpu == nullptr) GTEST_SKIP() << "the CPU has none";
  const AttentionShape shape{1, 1, 16, 0.25F};
  const auto row = [&] { return random_values(1, shape.head_size).rows; };
  const Norm norm{row().data, 1};
  const AttentionInputs inputs{row(), row(), row(), row(), norm, norm, {row().data, 8, 16}, row()};
  const Rows out = row();
  const std::array pages{upload(std::vector<uint8_t>(device->attention_page_bytes(shape)))};
  const uint64_t before = gpu->activity().kernels;
  device->rope_and_attend(shape, inputs, one_sequence(1, 100, {pages}), out);
  EXPECT_EQ(gpu->activity().kernels - before, 3);
}

TEST_P(Conformance, ConvolutionCarriesItsTail) {
  constexpr size_t kChannels = 531;
  struct Case {
    size_t taps;
    size_t tokens;
  };
  for (const auto& [taps, tokens] : {Case{2, 11}, {4, 11}, {1, 3}, {4, 400}, {64, 300}}) {
    const Values x = random_values(tokens, kChannels);
    const Values weights = random_values(taps, kChannels, taps > 4 ? 0.1F : 1);
    float* tail = upload(std::vector<float>((taps - 1) * kChannels));
    in_pieces(tokens, [&](size_t first, size_t count) {
      device->convolve(x.rows.slice(first, count), {weights.rows.data, taps},
                       one_sequence(count, tail));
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

struct DeltaRuleValues {
  Values qkv;
  Values time_step;
  Values strength;
  Values rate;
  Values bias;
};

// One column of the results, for every token.
std::vector<double> slow_delta_rule(const DeltaRuleShape& shape, const DeltaRuleValues& in,
                                    size_t column) {
  const size_t head = column / shape.value_size;
  const bool tiled = shape.order == DeltaRuleShape::HeadOrder::kTiled;
  const size_t key_head =
      tiled ? head % shape.key_heads : head * shape.key_heads / shape.value_heads;
  const size_t key_at = key_head * shape.key_size;
  std::vector<double> cells(shape.key_size);
  std::vector<double> results;
  for (size_t t = 0; t < in.qkv.rows.count; ++t) {
    const auto key = unit_vector(in.qkv, t, shape.key_width() + key_at, shape.key_size);
    const double step = std::log1p(std::exp(in.time_step.at(t, head) + in.bias.at(0, head)));
    const double decay = std::exp(in.rate.at(0, head) * step);
    for (double& cell : cells) cell *= decay;
    const double recalled = std::inner_product(key.begin(), key.end(), cells.begin(), 0.0);
    const double delta = (in.qkv.at(t, 2 * shape.key_width() + column) - recalled) /
                         (1 + std::exp(-in.strength.at(t, head)));
    for (size_t i = 0; i < cells.size(); ++i) cells[i] += key[i] * delta;
    const auto query = unit_vector(in.qkv, t, key_at, shape.key_size);
    results.push_back(std::inner_product(query.begin(), query.end(), cells.begin(), 0.0) /
                      std::sqrt(shape.key_size));
  }
  return results;
}

TEST_P(Conformance, DeltaRuleInBothHeadOrders) {
  using Order = DeltaRuleShape::HeadOrder;
  struct Case {
    DeltaRuleShape shape;
    size_t tokens;
  };
  for (const auto& [shape, tokens] : {Case{{2, 6, 11, 37}, 13},
                                      {{2, 6, 11, 37, Order::kTiled}, 13},
                                      {{1, 2, 128, 128}, 100},
                                      {{2, 2, 70, 1}, 20},
                                      {{1, 1, 256, 33}, 20}}) {
    const size_t heads = shape.value_heads;
    const DeltaRuleValues in{random_values(tokens, 2 * shape.key_width() + shape.value_width()),
                             random_values(tokens, heads, 3), random_values(tokens, heads),
                             place({-0.1F, -1, -2, -0.01F, -0.5F, -9}, 6), random_values(1, heads)};
    float* state = upload(std::vector<float>(device->delta_rule_state_bytes(shape) / 4));
    const Rows out = unwritten(tokens, shape.value_width());
    in_pieces(tokens, [&](size_t first, size_t count) {
      device->delta_rule(
          shape,
          {in.qkv.rows.slice(first, count), in.time_step.rows.slice(first, count),
           in.strength.rows.slice(first, count), in.rate.rows.data, in.bias.rows.data},
          one_sequence(count, state), out.slice(first, count));
    });
    std::vector<std::vector<double>> columns(out.width);
    for (size_t c = 0; c < out.width; ++c) columns[c] = slow_delta_rule(shape, in, c);
    expect_near(out, [&](size_t r, size_t c) { return columns[c][r]; }, 2e-6);
  }
}

#ifdef __x86_64__
TEST_P(Conformance, DeltaRuleLeavesNoSubnormalsInTheCpusState) {
  if (!GetParam().same_bits) GTEST_SKIP() << "this is a GPU";
  const DeltaRuleShape shape{1, 1, 32, 32};
  const Values state = place(std::vector<float>(size_t{32} * 32, 1e-37F), 32);
  const Rows zeros = place(std::vector<float>(size_t{3} * 32), size_t{3} * 32).rows;
  const Rows gates = place({0, 0, -5, 0}, 4).rows;  // a decay of 1/32
  device->delta_rule(
      shape, {zeros, gates.columns(0, 1), gates.columns(1, 1), gates.data + 2, gates.data + 3},
      one_sequence(1, state.rows.data), unwritten(1, 32));
  EXPECT_EQ(fetch(state.rows).host, std::vector<float>(state.host.size()));
  const volatile float tiny = 1e-37F;
  EXPECT_GT(tiny / 32, 0);
}
#endif

TEST_P(Conformance, AnAcceleratorNamesItsLimits) {
  if (dynamic_cast<Accelerator*>(device.get()) == nullptr) GTEST_SKIP() << "the CPU has none";
  const Rows row = unwritten(1, 4097);
  const Rows head = row.columns(0, 8);
  EXPECT_ERROR(device->attention_page_bytes({1, 1, 1025}), "1025 are over the limit of 1024");
  EXPECT_ERROR(device->attention({1, 1, 8}, head, head, head, one_sequence(1, 1 << 22), head),
               "4194305 tokens");
  EXPECT_ERROR(device->delta_rule_state_bytes({1, 1, 257, 8}), "257 are over the limit of 256");
  EXPECT_ERROR(device->convolve(head, {row.data, 65}, one_sequence(1, row.data)),
               "65 taps is over the limit of 64");
  EXPECT_ERROR(device->route(row, {1}, {}), "4097 experts are over the limit of 4096");
}

}  // namespace
}  // namespace spillway
