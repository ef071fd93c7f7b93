#include <gmock/gmock.h>

#include <limits>

#include "engine/log_softmax.h"
#include "engine/offline/choice_scorer.h"
#include "engine/offline/offline_generator.h"
#include "engine/requests.h"

namespace spillway {
namespace {

template <typename Work>
PromptQueue<Work>::Source each_of(std::vector<Work> all) {
  return [all = std::move(all), next = size_t{0}]() mutable {
    return next < all.size() ? std::optional(all[next++]) : std::nullopt;
  };
}

OfflineWorker::Totals finish(OfflineWorker& worker) {
  while (worker.step([](double /*done*/) {})) continue;
  return worker.totals();
}

class OfflineTest : public Scheduled {
 protected:
  void open(size_t chunk) {
    engine = std::make_unique<Engine>(
        checkpoint, EngineOptions{.threads = 2, .prefill_chunk = chunk, .offline = OfflineWork{}},
        Progress());
  }

  void open_with_room_for(size_t context) {
    engine = std::make_unique<Engine>(
        checkpoint,
        EngineOptions{
            .threads = 2, .context = context, .set_aside = kGiB, .offline = OfflineWork{}},
        Progress());
    const spillway::Setup& setup = engine->setup();
    const BudgetSplit& ram = setup.plan.ram;
    engine->set_budgets(
        {ram.budget - ram.shared + ram.min_expert_cache + setup.ram.footprint.state(context)}, 0);
  }

  double cold_score(const Tokens& context, const Tokens& choice) {
    Sequence sequence = reference.new_sequence();
    Logits logits = feed(reference, sequence, context);
    double sum = 0;
    for (const Token& token : choice) {
      sum += LogSoftmax(logits)(token);
      logits = feed(reference, sequence, {&token, 1});
    }
    return sum;
  }

  std::vector<double> cold_scores(const Tokens& context, const std::vector<Tokens>& choices,
                                  size_t optional) {
    std::vector<double> scores;
    scores.reserve(choices.size());
    for (const Tokens& choice : choices) scores.push_back(cold_score(context, choice));
    const double least = std::ranges::max(scores) + std::log(Question::kNegligible);
    for (size_t i = choices.size() - optional; i < choices.size(); ++i) {
      if (choices[i].size() > 1 && cold_score(context, {choices[i].front()}) < least) {
        scores[i] = -std::numeric_limits<double>::infinity();
      }
    }
    return scores;
  }

  OfflineWorker::Totals expect_cold_scores(const std::vector<Tokens>& contexts,
                                           const std::vector<Tokens>& choices,
                                           size_t optional = 0) {
    std::vector<std::vector<double>> scores(contexts.size());
    std::vector<Question> questions;
    questions.reserve(contexts.size());
    for (const Tokens& context : contexts) {
      questions.push_back({context, std::make_shared<Question::Choices>(choices),
                           [&into = scores[questions.size()]](std::span<const double> sums) {
                             into.assign(sums.begin(), sums.end());
                           },
                           optional});
    }
    ChoiceScorer scorer(*engine, each_of(std::move(questions)));
    const OfflineWorker::Totals totals = finish(scorer);
    for (size_t i = 0; i < scores.size(); ++i) {
      EXPECT_EQ(scores[i], cold_scores(contexts[i], choices, optional)) << i;
    }
    return totals;
  }

  OfflineWorker::Totals expect_cold_answers(const std::vector<RequestPtr>& requests) {
    size_t ended = 0;
    std::vector<OfflineRequest> offline;
    offline.reserve(requests.size());
    for (const RequestPtr& request : requests) offline.push_back({request, [&] { ++ended; }});
    OfflineWorker::Totals totals;
    {
      OfflineGenerator generator(*engine, each_of(std::move(offline)));
      totals = finish(generator);
    }
    EXPECT_EQ(ended, requests.size());
    EXPECT_EQ(engine->memory().ram_use().state, 0);
    for (const RequestPtr& request : requests) expect_cold_answer(*request);
    return totals;
  }

  // Each goes on from `prefix` with a token of its own and `more`.
  static std::vector<Tokens> sharing(const Tokens& prefix, Token count, size_t more) {
    std::vector<Tokens> prompts;
    prompts.reserve(count);
    for (Token i = 0; i < count; ++i) {
      prompts.push_back(join(join(prefix, {i}), random_tokens(more, i)));
    }
    return prompts;
  }

  static std::vector<RequestPtr> requests_for(const std::vector<Tokens>& prompts, size_t reply) {
    std::vector<RequestPtr> requests;
    requests.reserve(prompts.size());
    for (const Tokens& prompt : prompts) requests.push_back(request_for(prompt, reply));
    return requests;
  }
};

TEST_F(OfflineTest, ScoresAreThoseOfEachTextAlone) {
  std::vector<Tokens> contexts = sharing(random_tokens(20, 1), 6, 2);
  contexts.push_back(contexts.back());
  contexts.push_back(random_tokens(20, 1));
  contexts.push_back({7});
  std::ranges::copy(sharing(random_tokens(17, 2), 2, 0), std::back_inserter(contexts));
  for (const size_t chunk : {1, 7, 1000}) {
    open(chunk);
    expect_cold_scores(contexts, {{1}, {2, 3, 4}, {5}, {2, 6}, {7, 8}, {2, 3, 5, 6}, {2, 4, 1}});
  }
}

TEST_F(OfflineTest, NegligibleChoicesCostNoRowsAndASurpriseIsRunAgain) {
  const Tokens prefix = random_tokens(20, 1);
  const Tokens usual = join(prefix, {1});
  Sequence sequence = reference.new_sequence();
  const Logits logits = feed(reference, sequence, usual);
  const auto [least, most] = std::ranges::minmax_element(logits);
  ASSERT_LT(*least - *most, std::log(Question::kNegligible));
  const std::vector<Tokens> choices = {{static_cast<Token>(most - logits.begin())},
                                       {static_cast<Token>(least - logits.begin()), 2, 3, 4}};
  std::vector<Tokens> contexts(20, usual);
  open(7);
  EXPECT_LT(expect_cold_scores(contexts, choices, 1).tokens, 20 + 20 * 2);

  std::ranges::copy(sharing(prefix, 6, 1), std::back_inserter(contexts));
  ASSERT_TRUE(std::isfinite(cold_scores(contexts.back(), choices, 1).back()));
  for (const size_t chunk : {1, 7, 1000}) {
    open(chunk);
    expect_cold_scores(contexts, choices, 1);
  }
}

TEST_F(OfflineTest, QuestionsShareOnePassAndTheirPrefix) {
  open(1000);
  const auto totals = expect_cold_scores(sharing(random_tokens(130, 1), 6, 9), {{1}, {2}});
  EXPECT_EQ(totals.passes, 1);
  EXPECT_EQ(totals.tokens, 130 + 6 * 10);
}

TEST_F(OfflineTest, AnswersSharePassesAndTheirPrefix) {
  open(1000);
  const auto totals = expect_cold_answers(requests_for(sharing(random_tokens(130, 1), 6, 9), 4));
  // The first runs one pass ahead, in which it leaves the prefix.
  EXPECT_EQ(totals.passes, 1 + 5);
  EXPECT_EQ(totals.tokens, 130 + 6 * (10 + 4));
}

TEST_F(OfflineTest, APrefixLongerThanAChunkIsStillShared) {
  open(7);
  const auto totals = expect_cold_answers(requests_for(sharing(random_tokens(30, 1), 9, 2), 3));
  EXPECT_EQ(totals.tokens, 30 + 9 * (3 + 3));
}

TEST_F(OfflineTest, AnswersThatOutgrowTheBudgetAreComputedAgain) {
  open_with_room_for(256);
  const auto totals = expect_cold_answers(requests_for(sharing({}, 4, 119), 12));
  EXPECT_GT(totals.tokens, 4 * (120 + 12));
}

TEST_F(OfflineTest, TheLongestAnswerEndsWhateverOtherJobsHold) {
  open_with_room_for(1024);
  const std::vector requests = {request_for({1}, 2), request_for(random_tokens(120, 1), 900),
                                request_for({2}, 300), request_for(random_tokens(1000, 2), 2)};
  for (const RequestPtr& request : requests)
    request->holds = engine->setup().ram.footprint.state(1024) / 4;
  expect_cold_answers(requests);
}

TEST_F(OfflineTest, AJobThatFailsEndsAlone) {
  open(100);
  const RequestPtr broken = request_for({1, 2}, 5);
  broken->at_token = [](size_t index) {
    if (index == 2) throw Error("broken");
  };
  const RequestPtr sound = request_for({3}, 5);
  OfflineGenerator generator(*engine, each_of<OfflineRequest>({{broken, [] {}}, {sound, [] {}}}));
  finish(generator);
  EXPECT_THROW(broken->wait(), Error);
  expect_cold_answer(*sound);
}

}  // namespace
}  // namespace spillway
