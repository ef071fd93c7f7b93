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

TEST(Sampler, PenaltiesComeBeforeTopK) {
  std::vector<float> logits(1000);
  logits[5] = 3;
  logits[300] = 2.5;
  logits[999] = 2.25;
  logits[600] = 2;
  const auto kept = [&](float presence_penalty, Token output) {
    Sampler sampler({.presence_penalty = presence_penalty, .top_k = 2}, {});
    sampler.accept(output);
    std::vector<Token> tokens;
    for (Token token = 0; const float weight : sampler.weigh(logits)) {
      if (weight > 0) tokens.push_back(token);
      ++token;
    }
    return tokens;
  };
  EXPECT_THAT(kept(2, 5), ElementsAre(300, 999));
  EXPECT_THAT(kept(0.75, 5), ElementsAre(5, 300, 999));  // a tie
  logits[601] = 1;
  EXPECT_THAT(kept(-2, 601), ElementsAre(5, 601));
}

// These are the tokens of earlier releases, which weighed every logit.
TEST(Sampler, ASeedKeepsItsTokens) {
  std::mt19937 random(1);
  std::vector<float> logits(5000);
  for (float& logit : logits) logit = static_cast<float>(random() % 4096) / 64;
  EXPECT_THAT(draw({.presence_penalty = 1.5, .top_k = 20, .top_p = 0.95F, .seed = 7}, logits, 8),
              ElementsAre(4032, 4739, 627, 4454, 1143, 128, 4140, 4472));
  EXPECT_THAT(draw({.temperature = 3, .top_p = 0.9F, .seed = 7}, logits, 8),
              ElementsAre(3724, 4739, 627, 4440, 718, 221, 4110, 4454));
}

TEST(Sampler, NeedsNoMoreLogitsThanItSays) {
  constexpr size_t kAhead = 4;
  std::mt19937 random(1);
  std::vector<float> logits(3000);
  for (float& logit : logits) logit = static_cast<float>(random() % 4096) / 512;
  for (const SamplingOptions& options :
       {SamplingOptions{.presence_penalty = 2, .temperature = 0, .seed = 1},
        {.repetition_penalty = 1.5F, .frequency_penalty = 1, .top_k = 3, .top_p = 0.9F, .seed = 1},
        {.presence_penalty = -2, .top_k = 3, .seed = 1},
        {.top_p = 0.9F, .seed = 1}}) {
    Sampler whole(options, std::array{5, 6});
    Sampler partial = whole;
    for (size_t step = 0; step < 10; ++step) {
      std::vector<float> sorted = logits;
      std::ranges::sort(sorted, std::greater());
      const float lowest = sorted[std::min(partial.needed_logits(kAhead), sorted.size()) - 1];
      std::vector<float> some = logits;
      std::ranges::replace_if(some, [=](float logit) { return logit < lowest; }, -kInfinity);
      for (size_t i = 0; i < kAhead; ++i) ASSERT_EQ(partial.sample(some), whole.sample(logits));
    }
  }
  EXPECT_EQ(Sampler({.top_k = 20}, {}).needed_logits(1), 21);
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
