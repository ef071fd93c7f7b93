#include <algorithm>
#include <numeric>

#include "device/conformance.h"

namespace spillway {
namespace {

constexpr double kTolerance = 2e-6;

// Every length up to five of the widest vectors, and one that is shared between threads.
std::vector<size_t> widths() {
  std::vector<size_t> all(80);
  std::iota(all.begin(), all.end(), 1);
  all.push_back(5003);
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
  const double chosen = 2 * std::exp(2) + std::exp(1);
  for (const bool renormalize : {false, true}) {
    std::vector<Route> routes(6);
    device->route(logits.rows, {3, renormalize}, routes);
    std::vector<uint32_t> choices;
    for (const Route& route : routes) choices.insert(choices.end(), {route.row, route.expert});
    EXPECT_EQ(choices, (std::vector<uint32_t>{0, 1, 0, 3, 0, 2, 1, 0, 1, 1, 1, 2}));
    const double total = renormalize ? chosen : chosen + 1 + std::exp(1) + std::exp(-1);
    EXPECT_NEAR(routes[0].weight, std::exp(2) / total, kTolerance);
    EXPECT_NEAR(routes[2].weight, std::exp(1) / total, kTolerance);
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
