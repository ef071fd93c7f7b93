#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>

#include "device/conformance.h"

namespace spillway {
namespace {

constexpr double kTolerance = 2e-6;

// Every length up to five of the widest vectors, and some that are shared between threads.
std::vector<size_t> widths() {
  std::vector<size_t> all(80);
  std::iota(all.begin(), all.end(), 1);
  all.insert(all.end(), {128, 300, 2048, 5003, 8300});
  return all;
}

TEST_P(Conformance, RmsNorm) {
  for (const size_t width : widths()) {
    const Values x = random_values(5, width, 3);
    const Values weight = random_values(1, width);
    std::vector<double> mean_squares(5);
    for (size_t i = 0; i < x.host.size(); ++i) {
      mean_squares[i / width] += std::pow(x.host[i], 2) / static_cast<double>(width);
    }
    device->rms_norm(x.rows, weight.rows.data, 0.25F, x.rows);
    const auto expected = [&](size_t r, size_t c) {
      return x.at(r, c) / std::sqrt(mean_squares[r] + 0.25) * weight.at(0, c);
    };
    expect_near(x.rows, expected, kTolerance);
  }
}

double mean_of(const Values& x, size_t row, const std::function<double(double)>& term) {
  double sum = 0;
  for (size_t c = 0; c < x.rows.width; ++c) sum += term(x.at(row, c));
  return sum / static_cast<double>(x.rows.width);
}

TEST_P(Conformance, RmsNormWithoutWeights) {
  for (const size_t width : {1, 37, 512, 16'384}) {
    const Values x = spaced(random_values(3, width, 3));
    const Rows out = unwritten_spaced(3, width);
    device->rms_norm(x.rows, nullptr, 0.25F, out);
    for (size_t row = 0; row < 3; ++row) {
      const double rms = std::sqrt(mean_of(x, row, [](double v) { return v * v; }) + 0.25);
      expect_near(
          out.slice(row, 1), [&](size_t, size_t c) { return x.at(row, c) / rms; }, kTolerance);
    }
    expect_gaps_unwritten(out);
  }
}

// With a mean far from zero, the variance cannot come from the mean of the squares.
TEST_P(Conformance, AddsAndNormalizesRowsOfAnyWidth) {
  for (const size_t width : {5, 2048, 9001}) {
    const Values x = spaced(random_values(3, width));
    const Values y = random_values(3, width);
    const Values weight = random_values(1, width);
    const Rows out = unwritten(3, width);
    device->add_and_norm(x.rows, y.rows, 0.5F, {weight.rows.data, 0.1F}, out);
    const auto sum = [&](size_t row, size_t i) { return x.at(row, i) + y.at(row, i) / 2; };
    std::array<double, 3> means{};
    for (size_t i = 0; i < 3 * width; ++i) {
      means[i / width] += std::pow(sum(i / width, i % width), 2) / static_cast<double>(width);
    }
    expect_near(x.rows, sum, kTolerance);
    expect_near(
        out,
        [&](size_t row, size_t i) {
          return sum(row, i) * weight.at(0, i) / std::sqrt(means[row] + 0.1);
        },
        kTolerance);
  }
}

TEST_P(Conformance, DownloadsTheTopKWithItsTiesAndAnyNan) {
  struct Case {
    size_t count;
    size_t k;
    float step;  // to which the values are rounded
  };
  for (const auto [count, k, step] :
       {Case{3001, 1, 1e-6F}, {9000, 20, 0.5F}, {70, 5, 1}, {66000, 3, 100}}) {
    std::vector<float> values = random_values(1, count).host;
    for (float& value : values) value = std::round(value / step) * step;
    std::vector<float> sorted = values;
    std::ranges::sort(sorted, std::greater());
    const bool has_nan = count == 9000;
    if (has_nan) values[count - 1] = NAN;
    const float lowest = sorted[k - (has_nan ? 2 : 1)];

    std::vector<float> got(count);
    size_t calls = 0;
    device->download_top_k(upload(values), k, got, [&] { ++calls; });
    EXPECT_EQ(calls, 1);
    EXPECT_EQ(std::isnan(got.back()), has_nan);
    for (size_t i = 0; i < count - (has_nan ? 1 : 0); ++i) {
      ASSERT_TRUE(got[i] == values[i] || (values[i] < lowest && got[i] == -INFINITY)) << i;
    }
  }
}

TEST_P(Conformance, LayerNorm) {
  for (const size_t width : {1, 37, 128, 1000}) {
    std::vector<float> host = random_values(11, width).host;
    for (float& value : host) value += 50;
    const Values x = spaced(place(host, width));
    const Values weight = random_values(1, width);
    const Values bias = random_values(1, width);
    device->layer_norm(x.rows, weight.rows.data, bias.rows.data, 0.25F);
    for (size_t row = 0; row < x.rows.count; ++row) {
      const double mean = mean_of(x, row, std::identity{});
      const double variance = mean_of(x, row, [&](double v) { return std::pow(v - mean, 2); });
      const auto expected = [&](size_t, size_t c) {
        return (x.at(row, c) - mean) / std::sqrt(variance + 0.25) * weight.at(0, c) + bias.at(0, c);
      };
      expect_near(x.rows.slice(row, 1), expected, 1e-4);
    }
    expect_gaps_unwritten(x.rows);
  }
}

TEST_P(Conformance, CopiesAndClampsRows) {
  for (const size_t width : {1, 2, 37, 64, 5003}) {
    const Values x = spaced(random_values(5, width));
    const Rows copy = unwritten_spaced(5, width);
    device->copy_rows(x.rows, copy);
    EXPECT_EQ(fetch(copy).host, x.host);
    device->clamp(copy, -0.5F, kNoLimit);
    device->clamp(copy, -kNoLimit, 1);
    expect_near(copy, [&](size_t r, size_t c) { return std::clamp(x.at(r, c), -0.5, 1.0); }, 0);
    expect_gaps_unwritten(copy);
  }
}

TEST_P(Conformance, HadamardMultipliesBySylvestersMatrix) {
  for (const size_t width : {1, 2, 16, 128, 1024}) {
    const Values x = spaced(random_values(width < 1024 ? 11 : 2, width));
    device->hadamard(x.rows);
    const auto expected = [&](size_t r, size_t c) {
      double sum = 0;
      for (size_t i = 0; i < width; ++i)
        sum += std::popcount(i & c) % 2 == 0 ? x.at(r, i) : -x.at(r, i);
      return sum / std::sqrt(width);
    };
    expect_near(x.rows, expected, kTolerance);
    expect_gaps_unwritten(x.rows);
  }
}

TEST_P(Conformance, AddsRowsAndBiases) {
  for (const size_t width : widths()) {
    const Values x = random_values(5, width);
    const Values y = random_values(5, width);
    device->add(x.rows, y.rows, 0.25F);
    device->add(x.rows, {y.rows.data, 5, width, 0}, 1);
    expect_near(
        x.rows, [&](size_t r, size_t c) { return x.at(r, c) + y.at(r, c) / 4 + y.at(0, c); },
        kTolerance);
  }
}

TEST_P(Conformance, GatesSaturateCleanly) {
  for (const size_t width : widths()) {
    const Values x = random_values(5, width);
    const Values gates = random_values(5, width, width % 2 == 0 ? 2 : 200);
    const Values one_gate = random_values(5, 1);
    device->gate(x.rows, gates.rows, Activation::kSilu);
    device->gate(x.rows, one_gate.rows, Activation::kSigmoid);
    const auto expected = [&](size_t r, size_t c) {
      return x.at(r, c) * silu(gates.at(r, c)) * sigmoid(one_gate.at(r, 0));
    };
    expect_near(x.rows, expected, kTolerance);
  }
}

TEST_P(Conformance, HeadsAsRowsLeaveWhatLiesBetweenThem) {
  constexpr size_t kRows = 70'000;
  const Values all = random_values(kRows, 7);
  const Values weight = random_values(1, 2);
  const Rows x = all.rows.columns(1, 2);
  const Rows y = all.rows.columns(3, 2);
  device->add(x, y, 2);
  device->gate(x, all.rows.columns(6, 1), Activation::kSigmoid);
  device->rms_norm(x.slice(0, 99), weight.rows.data, 1, y.slice(0, 99));
  const auto gated = [&](size_t r, size_t i) {
    return (all.at(r, 1 + i) + 2 * all.at(r, 3 + i)) * sigmoid(all.at(r, 6));
  };
  const auto expected = [&](size_t r, size_t c) {
    if (c == 1 || c == 2) return gated(r, c - 1);
    if (r >= 99 || c == 0 || c > 4) return all.at(r, c);
    const double mean_square = (std::pow(gated(r, 0), 2) + std::pow(gated(r, 1), 2)) / 2;
    return gated(r, c - 3) / std::sqrt(mean_square + 1) * weight.at(0, c - 3);
  };
  expect_near(all.rows, expected, kTolerance);
}

TEST_P(Conformance, NoRowsChangeNothing) {
  const Values x = random_values(1, 8);
  const Rows none = x.rows.slice(0, 0);
  device->rms_norm(none, x.rows.data, 1, none);
  device->add(none, none, 1);
  device->gate(none, none, Activation::kSilu);
  device->rope(none, {x.rows.data, 2, 4}, {});
  device->layer_norm(none, x.rows.data, x.rows.data, 1);
  device->copy_rows(none, none);
  device->clamp(none, 0, 0);
  device->hadamard(none);
  device->round(none, Rounding::fp4(4));
  device->convolve(none, {x.rows.data, 2}, {});
  device->route(none, {2}, {});
  device->combine(none, {}, x.rows);
  EXPECT_EQ(fetch(x.rows).host, x.host);
}

TEST_P(Conformance, RopeIsExactAMillionTokensIn) {
  constexpr size_t kPosition = 1'048'000;
  for (const size_t pairs : {32, 300}) {
    const Values frequencies = random_values(1, pairs);
    const Values x = random_values(11, 4 * pairs);
    device->rope(x.rows, {frequencies.rows.data, pairs, 2 * pairs},
                 one_sequence(x.rows.count, kPosition));
    const auto expected = [&](size_t r, size_t c) {
      const double angle = static_cast<float>(kPosition + r) * frequencies.host[c % pairs];
      const double partner = c / pairs % 2 == 0 ? -x.at(r, c + pairs) : x.at(r, c - pairs);
      return x.at(r, c) * std::cos(angle) + partner * std::sin(angle);
    };
    expect_near(x.rows, expected, kTolerance);
  }
}

TEST_P(Conformance, RopeTurnsOnlyTheLeadingPairs) {
  constexpr size_t kHead = 14;
  constexpr size_t kPairs = 3;
  const Values frequencies = place({1, 0.125F, 0x1p-10F}, kPairs);
  for (const bool adjacent : {false, true}) {
    const Values x = random_values(4, 3 * kHead);
    const auto pairing = adjacent ? Rope::Pairing::kAdjacent : Rope::Pairing::kHalves;
    device->rope(x.rows, {frequencies.rows.data, kPairs, kHead, pairing, 1.5F},
                 one_sequence(x.rows.count, 100'000));
    const auto expected = [&](size_t r, size_t c) {
      const size_t i = c % kHead;
      if (i >= 2 * kPairs) return x.at(r, c);
      const size_t gap = adjacent ? 1 : kPairs;
      const double angle =
          static_cast<double>(100'000 + r) * frequencies.at(0, adjacent ? i / 2 : i % kPairs);
      const double partner = i / gap % 2 == 0 ? -x.at(r, c + gap) : x.at(r, c - gap);
      return 1.5 * (x.at(r, c) * std::cos(angle) + partner * std::sin(angle));
    };
    expect_near(x.rows, expected, kTolerance);
  }
}

TEST_P(Conformance, RopeTurnsTheEndsOfHeadsInStepsAndBack) {
  constexpr size_t kHead = 11;
  constexpr size_t kFirst = 5;
  const Values frequencies = place({1, 0.125F, 0x1p-10F}, 3);
  for (const bool adjacent : {false, true}) {
    const Values x = spaced(random_values(4, 3 * kHead));
    Rope rope{frequencies.rows.data,
              3,
              kHead,
              adjacent ? Rope::Pairing::kAdjacent : Rope::Pairing::kHalves,
              1,
              kFirst,
              128};
    device->rope(x.rows, rope, one_sequence(x.rows.count, 1000));
    const auto expected = [&](size_t r, size_t c) {
      if (c % kHead < kFirst) return x.at(r, c);
      const size_t i = c % kHead - kFirst;
      const size_t gap = adjacent ? 1 : 3;
      const double angle =
          static_cast<double>(1000 + 128 * r) * frequencies.at(0, adjacent ? i / 2 : i % 3);
      const double partner = i / gap % 2 == 0 ? -x.at(r, c + gap) : x.at(r, c - gap);
      return x.at(r, c) * std::cos(angle) + partner * std::sin(angle);
    };
    expect_near(x.rows, expected, kTolerance);
    rope.backwards = true;
    device->rope(x.rows, rope, one_sequence(x.rows.count, 1000));
    expect_near(x.rows, [&](size_t r, size_t c) { return x.at(r, c); }, kTolerance);
    expect_gaps_unwritten(x.rows);
  }
}

TEST_P(Conformance, RoutesToTheLikeliestAndBreaksTiesLow) {
  const Values logits = place({0, 2, 1, 2, 1, -1, 9, 8, 7, 6, 5, 4}, 6);
  const double chosen = 2 * std::exp(2) + std::numbers::e;
  for (const bool renormalize : {false, true}) {
    std::vector<Route> routes(6);
    device->route(logits.rows, {3, renormalize}, routes);
    std::vector<uint32_t> choices;
    for (const Route& route : routes) choices.insert(choices.end(), {route.row, route.expert});
    EXPECT_EQ(choices, (std::vector<uint32_t>{0, 1, 0, 3, 0, 2, 1, 0, 1, 1, 1, 2}));
    const double total = renormalize ? chosen : chosen + 1 + std::numbers::e + std::exp(-1);
    EXPECT_NEAR(routes[0].weight, std::exp(2) / total, kTolerance);
    EXPECT_NEAR(routes[2].weight, std::numbers::e / total, kTolerance);
  }
}

TEST_P(Conformance, RoutesAmongManyExpertsWithTies) {
  for (const auto& [experts, top_k] :
       {std::pair<size_t, size_t>{1, 1}, {256, 8}, {1030, 1030}, {4096, 40}}) {
    std::vector<float> host(2 * experts);
    for (float& logit : host) logit = static_cast<float>(random() % 200) / 16 - 9;
    const Values logits = place(host, experts);
    std::vector<Route> routes(2 * top_k);
    device->route(logits.rows, {top_k, true}, routes);
    for (size_t row = 0; row < 2; ++row) {
      std::vector<uint32_t> order(experts);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater{}, [&](size_t e) { return logits.at(row, e); });
      double total = 0;
      for (size_t i = 0; i < top_k; ++i) total += std::exp(logits.at(row, order[i]));
      for (size_t i = 0; i < top_k; ++i) {
        const Route& route = routes[row * top_k + i];
        ASSERT_EQ(std::pair(route.row, route.expert),
                  std::pair(static_cast<uint32_t>(row), order[i]));
        ASSERT_NEAR(route.weight * total / std::exp(logits.at(row, order[i])), 1, 1e-5);
      }
    }
  }
}

std::vector<double> slow_scores(const Values& logits, size_t row, RouterRule::Score kind) {
  const double total = mean_of(logits, row, [](double v) { return std::exp(v); }) *
                       static_cast<double>(logits.rows.width);
  std::vector<double> scores;
  for (size_t expert = 0; expert < logits.rows.width; ++expert) {
    const double power = std::exp(logits.at(row, expert));
    switch (kind) {
      case RouterRule::Score::kSoftmax:
        scores.push_back(power / total);
        break;
      case RouterRule::Score::kSigmoid:
        scores.push_back(power / (1 + power));
        break;
      case RouterRule::Score::kSqrtSoftplus:
        scores.push_back(std::sqrt(std::log1p(power)));
        break;
    }
  }
  return scores;
}

void expect_routes(std::span<const Route> routes, uint32_t row, std::span<const uint32_t> experts,
                   const std::vector<double>& scores, const RouterRule& rule) {
  double total = 0;
  for (const uint32_t expert : experts) total += scores[expert];
  for (size_t i = 0; i < experts.size(); ++i) {
    ASSERT_EQ(std::pair(routes[i].row, routes[i].expert), std::pair(row, experts[i]));
    const double weight = rule.scale * scores[experts[i]] / (rule.renormalize ? total : 1);
    ASSERT_NEAR(routes[i].weight, weight, 1e-5 * weight);
  }
}

// Few different logits and biases make many exact ties, and no near ones.
TEST_P(Conformance, RoutesByScoreAndBiasAndWeighsByScore) {
  constexpr size_t kExperts = 259;
  constexpr size_t kTop = 40;
  std::vector<float> host(3 * kExperts);
  for (float& logit : host) logit = static_cast<float>(random() % 12) - 6.5F;
  const Values logits = spaced(place(host, kExperts));
  std::vector<float> biases(kExperts);
  for (float& bias : biases) bias = static_cast<float>(random() % 3) * 0.7F;
  using enum RouterRule::Score;
  for (const RouterRule& rule : {RouterRule{kTop, true, kSigmoid, 2.5F, upload(biases)},
                                 {kTop, false, kSigmoid},
                                 {kTop, true, kSqrtSoftplus, 1.5F, upload(biases)},
                                 {kTop, false, kSqrtSoftplus, 3, upload(biases)},
                                 {kTop, false, kSoftmax, 2}}) {
    std::vector<Route> routes(3 * kTop);
    device->route(logits.rows, rule, routes);
    for (uint32_t row = 0; row < 3; ++row) {
      const std::vector<double> scores = slow_scores(logits, row, rule.score);
      std::vector<uint32_t> order(kExperts);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, std::greater{},
                               [&](size_t e) { return scores[e] + (rule.bias ? biases[e] : 0); });
      expect_routes(std::span(routes).subspan(row * kTop), row, std::span(order).first(kTop),
                    scores, rule);
    }
  }
}

// A table may name an expert twice.
TEST_P(Conformance, WeighsPresetRoutes) {
  const std::vector<uint32_t> experts{69, 0, 5, 3, 3, 1};
  const Values logits = spaced(random_values(2, 70, 10));
  using enum RouterRule::Score;
  for (const RouterRule& rule : {RouterRule{3, true, kSqrtSoftplus, 1.5F, nullptr, true},
                                 {3, false, kSigmoid, 1, nullptr, true}}) {
    std::vector<Route> routes(experts.size());
    for (uint32_t i = 0; i < routes.size(); ++i) routes[i] = {experts[i], 7 + i / 3, NAN};
    device->route(logits.rows, rule, routes);
    for (size_t row = 0; row < 2; ++row) {
      expect_routes(std::span(routes).subspan(3 * row), 7 + row,
                    std::span(experts).subspan(3 * row, 3), slow_scores(logits, row, rule.score),
                    rule);
    }
  }
}

TEST_P(Conformance, ScoresThatAllUnderflowGiveNoWeight) {
  std::vector<Route> routes(2);
  device->route(place({-500, -400, -300}, 3).rows, {2, true, RouterRule::Score::kSqrtSoftplus},
                routes);
  for (const Route& route : routes) EXPECT_EQ(route.weight, 0);
}

TEST_P(Conformance, RoutesNanLogitsToDistinctExperts) {
  const Values logits = place({NAN, 1, NAN, -INFINITY, 2, NAN, NAN, NAN, NAN, NAN}, 5);
  std::vector<Route> routes(10, {99, 0, 0});
  device->route(logits.rows, {5}, routes);
  std::vector<uint32_t> cells;
  for (const Route& route : routes) {
    EXPECT_LT(route.expert, 5U);
    EXPECT_TRUE(std::isnan(route.weight));
    cells.push_back(route.row * 5 + route.expert);
  }
  std::ranges::sort(cells);
  EXPECT_EQ(cells, (std::vector<uint32_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
}

TEST_P(Conformance, CombinesManyRoutesInTheirOrder) {
  constexpr size_t kWidth = 5;
  for (const size_t count : {8, 65, 8200}) {
    const Values results = random_values(count, kWidth);
    const Values sums = random_values(count / 8 + 1, kWidth);
    std::vector<Route> routes(count);
    std::vector<float> expected = sums.host;
    for (size_t i = 0; i < count; ++i) {
      // Powers of two leave the order of the additions as the only cause of rounding.
      routes[i] = {0, static_cast<uint32_t>(random() % (count / 8)),
                   static_cast<float>(1 << random() % 8)};
      for (size_t c = 0; c < kWidth; ++c) {
        expected[routes[i].row * kWidth + c] += routes[i].weight * results.host[i * kWidth + c];
      }
    }
    device->combine(results.rows, routes, sums.rows);
    EXPECT_EQ(fetch(sums.rows).host, expected);
  }
}

TEST_P(Conformance, CombinesRoutesThatShareARow) {
  const Values results = random_values(3, 1301);
  const Values sums = random_values(2, 1301);
  device->combine(results.rows, {{{0, 1, 0.5F}, {0, 0, 2}, {4, 1, -1}}}, sums.rows);
  const auto expected = [&](size_t r, size_t c) {
    return sums.at(r, c) +
           (r == 0 ? 2 * results.at(1, c) : results.at(0, c) / 2 - results.at(2, c));
  };
  expect_near(sums.rows, expected, kTolerance);
}

}  // namespace
}  // namespace spillway
