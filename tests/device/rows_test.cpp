#include <algorithm>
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
  device->rope(none, {x.rows.data, 2, 4}, 5);
  device->convolve(none, {x.rows.data, 2}, x.rows.data);
  device->route(none, {2}, {});
  device->combine(none, {}, x.rows);
  EXPECT_EQ(fetch(x.rows).host, x.host);
}

TEST_P(Conformance, RopeIsExactAMillionTokensIn) {
  constexpr size_t kPosition = 1'048'000;
  for (const size_t pairs : {32, 300}) {
    const Values frequencies = random_values(1, pairs);
    const Values x = random_values(11, 4 * pairs);
    device->rope(x.rows, {frequencies.rows.data, pairs, 2 * pairs}, kPosition);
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
    device->rope(x.rows, {frequencies.rows.data, kPairs, kHead, pairing, 1.5F}, 100'000);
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
  for (const size_t count : {8, 65, 4100}) {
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
