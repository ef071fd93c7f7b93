#include "chat/sampler.h"

#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "support/expect_error.h"

namespace spillway {
namespace {

using testing::ElementsAre;
using testing::FloatNear;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

std::vector<Token> draw(const SamplingOptions& options, std::span<const float> logits,
                        size_t count) {
  Sampler sampler(options, {});
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = sampler.sample(logits);
  return tokens;
}

TEST(Sampler, GreedyTakesTheFirstOfTheLikeliest) {
  EXPECT_THAT(draw({.temperature = 0}, std::array{-3.0F, -1.0F, -1.0F}, 2), ElementsAre(1, 1));
}

TEST(Sampler, DrawsInProportion) {
  const std::map<Token, double> shares{{0, 0.1}, {127, 0.2}, {128, 0.3}, {700, 0.4}};
  std::vector<float> logits(701, -kInfinity);
  for (const auto& [token, share] : shares) logits[token] = static_cast<float>(std::log(share));

  constexpr size_t kDraws = 20000;
  std::map<Token, double> drawn;
  for (const Token token : draw({.seed = 1}, logits, kDraws)) drawn[token] += 1.0 / kDraws;
  EXPECT_EQ(drawn.size(), shares.size());
  for (const auto& [token, share] : shares) EXPECT_NEAR(drawn[token], share, 0.015);
}

// The C++ standard gives the 10,000th number of mt19937_64 from its default seed.
TEST(Sampler, FollowsTheStandardGenerator) {
  const std::vector<float> flat(256);
  EXPECT_EQ(draw({.seed = 5489}, flat, 10000).back(), 9981545732273789042U >> 56);
}

TEST(Sampler, DiffersWithoutASeed) {
  const std::vector<float> flat(256);
  EXPECT_NE(draw({}, flat, 16), draw({}, flat, 16));
}

TEST(Sampler, PresenceAndFrequencyCountOnlyTheOutput) {
  Sampler sampler({.repetition_penalty = 2, .presence_penalty = 0.5, .frequency_penalty = 0.25},
                  std::array{0, 1});
  for (const Token token : {1, 2, 2, 2}) sampler.accept(token);
  const auto weights = sampler.weigh(std::array<float, 4>{});
  EXPECT_THAT(
      std::vector(weights.begin(), weights.end()),
      ElementsAre(1, FloatNear(std::exp(-0.75F), 1e-5F), FloatNear(std::exp(-1.25F), 1e-5F), 1));
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  for (const float temperature : {0.0F, 1.0F}) {
    for (size_t position = 0; position < 131; ++position) {
      for (const float bad : {kNan, kInfinity}) {
        std::vector<float> logits(131);
        logits[position] = bad;
        EXPECT_ERROR(draw({.temperature = temperature, .top_k = 2}, logits, 1), "not finite");
      }
    }
    EXPECT_ERROR(draw({.temperature = temperature}, std::array{-kInfinity}, 1), "not finite");
  }
}

TEST(Sampler, SurvivesTheSmallestTemperature) {
  const SamplingOptions options{.temperature = std::numeric_limits<float>::denorm_min()};
  EXPECT_THAT(draw(options, std::array{1.0F, 2.0F, -1e30F}, 2), ElementsAre(1, 1));
}

TEST(Sampler, RefusesOptionsOutOfRange) {
  EXPECT_ERROR(SamplingOptions{.temperature = kNan}.validate(), "temperature");
  EXPECT_ERROR(SamplingOptions{.top_p = 1.5}.validate(), "top-p is 1.5");
  EXPECT_ERROR(SamplingOptions{.repetition_penalty = 0}.validate(), "repetition");
}

}  // namespace
}  // namespace spillway
