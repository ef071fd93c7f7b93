#include <gmock/gmock.h>

#include <map>
#include <numeric>

#include "engine/requests.h"

namespace spillway {
namespace {

using testing::ElementsAre;

TEST(PromptLookup, GoesOnFromTheLongestMatchAndRoundALoop) {
  const auto draft = [](const Tokens& tokens) {
    PromptLookup lookup;
    lookup.follow(tokens);
    return lookup.draft(tokens, lookup.chances(3).size());
  };
  EXPECT_THAT(draft({1, 2, 3, 4, 5, 9, 2, 7, 1, 2}), ElementsAre(3, 4, 5));
  EXPECT_THAT(draft({2, 3, 2, 7, 8, 2}), ElementsAre(7, 8, 2));
  EXPECT_THAT(draft({5, 6, 5, 6}), ElementsAre(5, 6, 5));
  EXPECT_THAT(draft({1, 2, 3}), ElementsAre());
  EXPECT_THAT(draft({1}), ElementsAre());
}

TEST(PromptLookup, LearnsItsOddsFromTokensThatItDidNotDraft) {
  const Tokens prompt = random_tokens(400, 1);
  const auto chance_after = [&](const Tokens& reply) {
    PromptLookup lookup;
    lookup.follow(prompt);
    lookup.follow(join(prompt, reply));
    return lookup.chances(1).at(0);
  };
  EXPECT_GT(chance_after(prompt), 0.98);
  EXPECT_LT(chance_after(random_tokens(400, 2)), 0.1);
}

// Answers on a simulated machine, on which a plain step takes one second.
class Simulation {
 public:
  // Returns the tokens per second.
  double run(double chance, double row_cost, double head_cost = 0) {
    Proposal proposal{{}, head_cost > 0};
    for (size_t i = 1; i <= kMaxDraft; ++i) proposal.chances.push_back(std::pow(chance, i));
    std::uniform_real_distribution noise(0.8, 1.2);
    double tokens = 0;
    double seconds = 0;
    for (size_t step = 0; step < 2000; ++step) {
      const size_t most = costs_.needs_plain_batch() ? 0 : kMaxDraft;
      const size_t depth = choose_depths({&proposal, 1}, most, costs_).of_proposals[0];
      const auto rows = static_cast<double>(depth);
      const double taken = (1 + row_cost * rows) * noise(random_);
      if (depth > 0 && proposal.runs_model) costs_.observe_head(depth, head_cost * rows);
      costs_.observe_batch(depth, taken);
      seconds += taken + head_cost * rows;
      tokens += (1 - std::pow(chance, depth + 1)) / (1 - chance);
    }
    return tokens / seconds;
  }

  static double best_fixed(double chance, double cost) {
    double best = 0;
    for (size_t depth = 0; depth <= kMaxDraft; ++depth) {
      const double tokens = (1 - std::pow(chance, depth + 1)) / (1 - chance);
      best = std::max(best, tokens / (1 + cost * static_cast<double>(depth)));
    }
    return best;
  }

 private:
  BatchCosts costs_;
  std::mt19937 random_{kMaxDraft};
};

TEST(Depths, StayCloseToTheBestFixedDepthAsConditionsChange) {
  Simulation simulation;
  for (const double head_cost : {0.0, 0.2}) {
    for (const double chance : {0.05, 0.7, 0.97, 0.85}) {
      for (const double row_cost : {0.05, 1.0, 0.3, 0.8}) {
        const double rate = simulation.run(chance, row_cost, head_cost);
        SCOPED_TRACE(fmt::format("{} {} {}", chance, row_cost, head_cost));
        EXPECT_GT(rate, 0.97);
        EXPECT_GT(rate, 0.9 * Simulation::best_fixed(chance, row_cost + head_cost));
      }
    }
  }
}

TEST(Depths, GoToTheLikeliestGuessesOfAllAnswers) {
  const std::vector<Proposal> proposals = {{{0.1}}, {{0.99, 0.98, 0.97}}, {}, {{0.985, 0.1}}};
  BatchCosts costs;
  costs.observe_batch(0, 1);
  for (size_t step = 0; step < 20; ++step) costs.observe_batch(3, 1.15);
  EXPECT_THAT(choose_depths(proposals, 3, costs).of_proposals, ElementsAre(0, 2, 0, 1));
}

TEST(Depths, AreTriedInAStepOfManyAnswersBeforeTheirCostIsKnown) {
  const std::vector proposals(6, Proposal{{0.98, 0.96}});
  EXPECT_GT(choose_depths(proposals, 9, BatchCosts(proposals.size())).speedup, 1);
}

TEST(Depths, AreLimitedByCostAlone) {
  Proposal sure;
  for (size_t i = 1; i <= 100; ++i) sure.chances.push_back(std::pow(0.995, i));
  BatchCosts costs;
  costs.observe_batch(0, 1);
  for (size_t step = 0; step < 20; ++step) costs.observe_batch(40, 3);
  EXPECT_GT(choose_depths({&sure, 1}, 100, costs).of_proposals[0], 40);
}

class Drafted : public Scheduled {
 protected:
  // Its tokens are the model's own, which its random head guesses now and then.
  static RequestPtr sampled_request(Tokens prompt, size_t tokens, uint64_t seed,
                                    float temperature = 1) {
    RequestPtr request = request_for(std::move(prompt), tokens);
    request->decide = [random = std::mt19937_64(seed),
                       temperature](std::span<const float> logits) mutable {
      std::vector<double> weights;
      for (const float logit : logits) weights.push_back(std::exp(logit / temperature));
      return std::discrete_distribution<Token>(weights.begin(), weights.end())(random);
    };
    return request;
  }

  std::vector<double> probabilities(const Tokens& tokens) {
    const Logits logits = cold_logits(reference, tokens);
    std::vector<double> weights(logits.size());
    std::ranges::transform(logits, weights.begin(), [](double logit) { return std::exp(logit); });
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
    return weights;
  }

  // Repeats a stretch of its prompt, so that looking up is mostly right.
  static RequestPtr copying_request(const Tokens& prompt, size_t tokens) {
    RequestPtr request = request_for(prompt, tokens);
    for (size_t i = 0; i < tokens; ++i) {
      if (i % 23 != 22) request->reply[i] = prompt[i];
    }
    return request;
  }
};

// The second token is judged against a guess, and the third may come from a guess's row.
TEST_F(Drafted, SamplingKeepsTheModelsDistribution) {
  constexpr size_t kSamples = 3000;
  const Tokens prompt = random_tokens(6, 1);
  std::vector<double> second(kTinyVocabulary);
  std::vector<double> third(kTinyVocabulary);
  const std::vector<double> first = probabilities(prompt);
  for (Token a = 0; a < kTinyVocabulary; ++a) {
    const std::vector<double> after_a = probabilities(join(prompt, {a}));
    for (Token b = 0; b < kTinyVocabulary; ++b) {
      second[b] += first[a] * after_a[b];
      const std::vector<double> after_b = probabilities(join(prompt, {a, b}));
      for (Token c = 0; c < kTinyVocabulary; ++c) third[c] += first[a] * after_a[b] * after_b[c];
    }
  }

  start({.threads = 1, .draft = 2});
  std::map<size_t, std::map<Token, double>> counts;
  for (uint64_t seed = 0; seed < kSamples; ++seed) {
    const RequestPtr request = sampled_request(prompt, 3, seed);
    scheduler->submit(request);
    request->wait();
    for (const size_t place : {1, 2}) ++counts[place][request->reply[place]];
  }
  for (const size_t place : {1, 2}) {
    double chi_square = 0;
    for (Token token = 0; token < kTinyVocabulary; ++token) {
      const double expected = kSamples * (place == 1 ? second : third)[token];
      chi_square += std::pow(counts[place][token] - expected, 2) / expected;
    }
    EXPECT_LT(chi_square, 85.4) << "the 99.9th percentile for 49 degrees of freedom";
  }
  EXPECT_GT(scheduler->status().drafts.accepted, kSamples / 50);
}

TEST_F(Drafted, ASeedGivesTheSameAnswerAtAnyDepth) {
  std::optional<Tokens> first;
  for (const std::optional<size_t> draft : {std::optional<size_t>(0), {1}, {5}, {}}) {
    start({.threads = 1, .draft = draft});
    const RequestPtr request = sampled_request(random_tokens(20, 1), 400, 7, 0.7F);
    run(request);
    EXPECT_EQ(request->reply, first.value_or(request->reply));
    first = request->reply;
  }
}

TEST_F(Drafted, AnswersShareStepsAndLeaveOnlyTrueStateForReuse) {
  for (const std::optional<size_t> draft : {std::optional<size_t>(4), {}}) {
    start({.threads = 1, .draft = draft, .parallel = 4});
    std::vector<RequestPtr> requests;
    for (uint32_t seed = 0; seed < 4; ++seed) {
      const RequestPtr& request =
          requests.emplace_back(copying_request(random_tokens(200 + 70 * seed, seed), 190));
      request->marks.recent = {{0, request->tokens.size()}};
      request->breakpoint = 150 + seed;
      scheduler->submit(request);
    }
    for (const RequestPtr& request : requests) expect_cold_answer(*request);
    // What an automatic depth comes to depends on the clock.
    if (draft) {
      EXPECT_GT(scheduler->status().drafts.accepted, 0);
    }
    expect_nothing_left();

    for (const RequestPtr& request : requests) {
      const size_t breakpoint = request->tokens.size() + request->breakpoint.value_or(0);
      EXPECT_EQ(run(request_for(join(request->whole(), {1}))), request->whole().size());
      EXPECT_EQ(run(request_for(edited(request->whole(), breakpoint))), breakpoint);
    }
    EXPECT_EQ(run(request_for(edited(requests[0]->whole(), 260))), 256);
  }
}

TEST_F(Drafted, EveryOneOfManyAnswersGetsItsDraft) {
  start({.threads = 1, .draft = 2, .parallel = 24});
  std::vector<RequestPtr> requests(24);
  for (uint32_t seed = 0; seed < requests.size(); ++seed) {
    requests[seed] = copying_request(random_tokens(30, seed), 30);
  }
  // From the scheduler's thread, so that none has a head start.
  requests[0]->at_token = [&](size_t index) {
    for (size_t i = 1; i < requests.size() && index == 0; ++i) scheduler->submit(requests[i]);
  };
  scheduler->submit(requests[0]);
  for (const RequestPtr& request : requests) expect_cold_answer(*request);
  const DraftStats drafts = scheduler->status().drafts;
  EXPECT_GT(drafts.drafted, 1.9 * static_cast<double>(drafts.passes));
  expect_nothing_left();
}

TEST_F(Drafted, DraftsStopAtTheEndOfTheContextAndOfTheWorkspace) {
  start({.threads = 1, .context = 130, .prefill_chunk = 3, .draft = kMaxDraft});
  run(copying_request(random_tokens(100, 1), 30));
  EXPECT_GT(scheduler->status().drafts.drafted, 0);
  expect_nothing_left();
}

TEST_F(Drafted, AJobThatFailsAmongItsGuessesLeavesNothingBehind) {
  start({.threads = 1, .draft = 3});
  const RequestPtr request = copying_request(random_tokens(100, 1), 30);
  request->at_token = [](size_t index) {
    if (index == 10) throw Error("no more");
  };
  scheduler->submit(request);
  EXPECT_THROW(request->wait(), Error);
  expect_nothing_left();
  EXPECT_EQ(run(request_for(request->whole())), 110);
}

}  // namespace
}  // namespace spillway
