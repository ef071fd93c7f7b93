#include <array>

#include "device/conformance.h"

namespace spillway {
namespace {

constexpr size_t kSide = kResidualStreams;
constexpr double kTolerance = 5e-6;

void divide_by_sums(std::span<double> mix, bool of_rows, double epsilon) {
  std::array<double, kSide> sums{};
  const auto line = [&](size_t i) { return of_rows ? i / kSide : i % kSide; };
  for (size_t i = 0; i < mix.size(); ++i) sums[line(i)] += mix[i];
  for (size_t i = 0; i < mix.size(); ++i) mix[i] /= sums[line(i)] + epsilon;
}

std::vector<double> slow_weights(const Values& logits, size_t row, const Values& scales,
                                 const Values& bases, const StreamRule& rule) {
  std::vector<double> weights(logits.rows.width);
  for (size_t i = 0; i < weights.size(); ++i) {
    const size_t part = std::min<size_t>(i / kSide, 2);
    const double power = std::exp(logits.at(row, i) * scales.at(0, part) + bases.at(0, i));
    weights[i] =
        std::array{power / (1 + power) + rule.epsilon, 2 * power / (1 + power), power}[part];
  }
  if (weights.size() == kSide) return weights;
  const std::span mix = std::span(weights).subspan(kMixWeights);
  divide_by_sums(mix, true, 0);
  for (double& cell : mix) cell += rule.epsilon;
  divide_by_sums(mix, false, rule.epsilon);
  for (size_t round = 1; round < rule.rounds; ++round) {
    divide_by_sums(mix, true, rule.epsilon);
    divide_by_sums(mix, false, rule.epsilon);
  }
  return weights;
}

TEST_P(Conformance, WeighsStreams) {
  constexpr size_t kTokens = 70;
  struct Case {
    size_t width;
    size_t rounds;
    float epsilon;
    float deviation;  // a large one overflows a careless softmax
  };
  for (const auto& [width, rounds, epsilon, deviation] : {Case{kStreamWeights, 20, 1e-6F, 1},
                                                          {kStreamWeights, 1, 0.01F, 1},
                                                          {kStreamWeights, 3, 0.01F, 40},
                                                          {kSide, 0, 0.01F, 1}}) {
    const Values logits = spaced(random_values(kTokens, width, deviation));
    const Values scales = place({0.5F, -0.75F, 1.5F}, 3);
    const Values bases = random_values(1, width);
    const StreamRule rule{scales.rows.data, bases.rows.data, epsilon, rounds};
    const Rows pieces = copy_of(logits);
    device->weigh_streams(logits.rows, rule);
    in_pieces(kTokens, [&](size_t first, size_t count) {
      twin().weigh_streams(pieces.slice(first, count), rule);
    });
    for (size_t row = 0; row < kTokens; ++row) {
      const std::vector<double> expected = slow_weights(logits, row, scales, bases, rule);
      expect_near(
          logits.rows.slice(row, 1), [&](size_t, size_t c) { return expected[c]; },
          kTolerance * deviation);
    }
    expect_gaps_unwritten(logits.rows);
    expect_same_bits_if_promised(logits.rows, pieces);
  }
}

TEST_P(Conformance, MergesAndSpreadsStreams) {
  constexpr size_t kTokens = 6;
  for (const size_t width : {1, 37, 64, 4099}) {
    const Values streams = spaced(random_values(kTokens, kSide * width));
    const Values weights = spaced(random_values(kTokens, kStreamWeights));
    const Values y = spaced(random_values(kTokens, width));
    const Rows merged = unwritten_spaced(kTokens, width);
    device->merge_streams(streams.rows, weights.rows, merged);
    device->spread_streams(y.rows, weights.rows, streams.rows);

    const auto sum = [&](size_t r, size_t c, size_t first_weight, size_t step) {
      double total = 0;
      for (size_t j = 0; j < kSide; ++j)
        total += weights.at(r, first_weight + j * step) * streams.at(r, j * width + c);
      return total;
    };
    expect_near(merged, [&](size_t r, size_t c) { return sum(r, c, kPreWeights, 1); }, kTolerance);
    const auto spread = [&](size_t r, size_t c) {
      const size_t k = c / width;
      return weights.at(r, kPostWeights + k) * y.at(r, c % width) +
             sum(r, c % width, kMixWeights + k, kSide);
    };
    expect_near(streams.rows, spread, kTolerance);
    expect_gaps_unwritten(merged);
    expect_gaps_unwritten(streams.rows);

    const Rows streams_apart = copy_of(streams);
    const Rows merged_apart = unwritten(kTokens, width);
    in_pieces(kTokens, [&](size_t first, size_t count) {
      const auto some = [&](Rows rows) { return rows.slice(first, count); };
      twin().merge_streams(some(streams_apart), some(weights.rows).columns(0, kSide),
                           some(merged_apart));
      twin().spread_streams(some(y.rows), some(weights.rows), some(streams_apart));
    });
    expect_same_bits_if_promised(merged, merged_apart);
    expect_same_bits_if_promised(streams.rows, streams_apart);
  }
}

}  // namespace
}  // namespace spillway
