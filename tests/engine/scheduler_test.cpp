#include "engine/scheduling/async_scheduler.h"

#include <gmock/gmock.h>

#include "base/machine.h"
#include "engine/requests.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

class SchedulerTest : public Scheduled {
 protected:
  SchedulerTest() { start({.threads = 2, .prefill_chunk = 1000, .parallel = 4}); }

  // The first time that `request` is at least this far through its prompt.
  static void once_at(TestRequest& request, double share, std::function<void()> act) {
    request.at_prefill = [share, act = std::move(act), done = false](double now) mutable {
      if (now >= share && !std::exchange(done, true)) act();
    };
  }

  // Leaves room for this many of the longest sequences.
  Budgets budget_for(double sequences) const {
    const spillway::Setup& setup = engine->setup();
    const BudgetSplit& ram = setup.plan.ram;
    const auto state = static_cast<double>(setup.ram.footprint.state(engine->context()));
    return {ram.budget - ram.shared + ram.min_expert_cache +
            static_cast<uint64_t>(sequences * state)};
  }
};

TEST_F(SchedulerTest, JobsThatRunTogetherGetWhatTheyWouldAlone) {
  std::vector<RequestPtr> requests;
  for (const size_t length : {1, 30, 1300, 200, 210, 64, 65}) {
    scheduler->submit(requests.emplace_back(request_for(random_tokens(length, length), 20)));
  }
  for (const RequestPtr& request : requests) expect_cold_answer(*request);
  expect_nothing_left();
}

TEST_F(SchedulerTest, AnswersShareTheirExperts) {
  const auto uses = [&] {
    return scheduler->status().experts.hits + scheduler->status().experts.misses;
  };
  run(request_for({1}, 100));
  const uint64_t alone = uses();
  const std::vector requests = {request_for({2}, 100), request_for({3}, 100),
                                request_for({4}, 100)};
  requests[0]->at_token = [&](size_t index) {
    if (index < 2) scheduler->submit(requests[index + 1]);
  };
  run(requests[0]);
  for (const RequestPtr& request : requests) request->wait();
  EXPECT_LT(uses() - alone, 2.5 * static_cast<double>(alone));
}

TEST_F(SchedulerTest, ManyConcurrentDecodesStillPrefetch) {
  const TempDir larger;
  const Checkpoint many_experts(with_tiny_model(larger, 24));
  Engine crowded(many_experts, {.threads = 1, .prefetch = PrefetchMode::kOn, .parallel = 20}, {});
  OnlineAdmission admission;
  Scheduler stepped(crowded, admission, {.prefix_caching = false});
  for (Token first = 0; first < 20; ++first) stepped.add(request_for({first}, 10));
  stepped.step();
  MemoryTier& ram = crowded.memory().ram();
  const MemoryReservation most_of_the_cache(ram, ram.state_limit() - ram.state_bytes());

  const ExpertStats before = crowded.expert_stats();
  stepped.step();
  EXPECT_EQ(stepped.work().decode.tokens, 20);
  EXPECT_GT((crowded.expert_stats() - before).prefetches, 0);
}

TEST_F(SchedulerTest, RequestsWaitForTheHostMemoryThatTheyNeed) {
  const std::vector requests = {request_for({1}, 20), request_for({2}, 20), request_for({3}, 20)};
  for (const RequestPtr& request : requests)
    request->holds = engine->memory().ram().state_limit() / 3 * 2;
  once_at(*requests[0], 0, [&] {
    scheduler->submit(requests[1]);
    scheduler->submit(requests[2]);
  });
  // The first is within the plan's margin, and the second leaves no room for the third.
  requests[0]->at_token = [&](size_t index) { EXPECT_EQ(requests[1]->logits.empty(), index < 2); };
  requests[1]->at_token = [&](size_t) { EXPECT_TRUE(requests[2]->logits.empty()); };
  scheduler->submit(requests[0]);
  for (const RequestPtr& request : requests) expect_cold_answer(*request);
  expect_nothing_left();
}

TEST_F(SchedulerTest, AShortRequestIsAnsweredInsideALongChunk) {
  const RequestPtr slow = request_for(random_tokens(1000, 1));
  const RequestPtr quick = request_for(random_tokens(10, 2));
  once_at(*slow, 0.25, [&] { scheduler->submit(quick); });
  quick->at_token = [&](size_t) { EXPECT_TRUE(slow->logits.empty()); };
  run(slow);
  expect_cold_answer(*quick);
}

TEST_F(SchedulerTest, AnAnswerGoesOnDuringALongChunk) {
  const RequestPtr answer = request_for({1}, 1900);
  const RequestPtr slow = request_for(random_tokens(1000, 1));
  answer->at_token = [&](size_t index) {
    if (index == 0) scheduler->submit(slow);
  };
  size_t before = 0;
  once_at(*slow, 0, [&] { before = answer->logits.size(); });
  slow->at_token = [&](size_t) {
    EXPECT_GT(answer->logits.size(), before);
    answer->cancel = true;
  };
  scheduler->submit(answer);
  expect_cold_answer(*slow);
  answer->wait();
}

TEST_F(SchedulerTest, ARetryTakesUpTheChunkThatWasCutOff) {
  for (const size_t parallel : {1, 4}) {
    start({.threads = 2, .prefill_chunk = 1000, .parallel = parallel});
    const RequestPtr first = request_for(random_tokens(1500, 1));
    once_at(*first, 0.3, [&] { first->cancel = true; });
    scheduler->submit(first);
    first->wait();
    EXPECT_TRUE(first->logits.empty());
    EXPECT_EQ(scheduler->status().paused, 1);
    EXPECT_EQ(run(request_for(first->tokens)), 1000);
    expect_nothing_left();
  }
}

TEST_F(SchedulerTest, AChunkThatWasCutOffGivesWayToAnotherPrompt) {
  for (const size_t parallel : {1, 4}) {
    start({.threads = 2, .prefill_chunk = 1000, .parallel = parallel});
    const RequestPtr first = request_for(random_tokens(900, 1));
    once_at(*first, 0.5, [&] { first->cancel = true; });
    scheduler->submit(first);
    first->wait();
    run(request_for(random_tokens(10, 2)));
    run(request_for(random_tokens(500, 3)));
    EXPECT_EQ(scheduler->status().paused, 0);
    EXPECT_EQ(run(request_for(first->tokens)), 0);
    expect_nothing_left();
  }
}

TEST_F(SchedulerTest, PromptsThatArriveTogetherComputeWhatTheyShareOnce) {
  const RequestPtr first = request_for(random_tokens(1600, 1));
  const RequestPtr second = request_for(edited(first->tokens, 1500));
  once_at(*first, 0, [&] { scheduler->submit(second); });
  run(first);
  expect_cold_answer(*second);
  EXPECT_EQ(second->cache_hit.tokens, 1500);
}

TEST_F(SchedulerTest, ScoresEveryTokenOfAPromptThatItKnows) {
  const Tokens prompt = random_tokens(1100, 1);
  run(request_for(prompt));
  const RequestPtr request = request_for(prompt);
  request->scores = true;
  EXPECT_EQ(run(request), 0);
  ASSERT_EQ(request->prompt_logits.size(), 1099);
  EXPECT_EQ(request->prompt_logits[1050], cold_logits(reference, std::span(prompt).first(1051)));
}

TEST_F(SchedulerTest, AFailureEndsOnlyItsOwnJob) {
  const std::vector requests = {request_for({1}, 30), request_for({2}, 30),
                                request_for({kTinyVocabulary}), request_for({})};
  requests[1]->at_token = [](size_t index) {
    if (index == 5) throw Error("no good");
  };
  for (const RequestPtr& request : requests) scheduler->submit(request);
  expect_cold_answer(*requests[0]);
  EXPECT_ERROR(requests[1]->wait(), "no good");
  EXPECT_ERROR(requests[2]->wait(), "outside the model's vocabulary");
  EXPECT_ERROR(requests[3]->wait(), "empty");
  expect_nothing_left();
}

TEST_F(SchedulerTest, AnswersThatOutgrowTheBudgetTakeTurns) {
  start({.threads = 1, .context = 1000, .parallel = 4, .set_aside = kGiB});
  scheduler->set_budgets(budget_for(1.3));
  const uint64_t limit = engine->setup().plan.ram.shared;
  std::vector<RequestPtr> requests;
  bool was_put_back = false;
  for (const Token first : {1, 2, 3}) requests.push_back(request_for({first}, 990));
  for (const RequestPtr& request : requests) {
    request->at_token = [&](size_t) {
      EXPECT_LE(engine->memory().ram_use().state + engine->memory().ram_use().experts, limit);
      // Later than any status that counted a request which had not started.
      if (requests[1]->logits.size() > 200 && requests[2]->logits.size() > 200) {
        was_put_back = was_put_back || scheduler->status().waiting > 0;
      }
    };
  }
  // From the scheduler's thread, so that none has a head start.
  once_at(*requests[0], 0, [&] {
    scheduler->submit(requests[1]);
    scheduler->submit(requests[2]);
  });
  scheduler->submit(requests[0]);
  for (const RequestPtr& request : requests) expect_cold_answer(*request);
  EXPECT_TRUE(was_put_back);
  expect_nothing_left();
}

TEST_F(SchedulerTest, TheContextFollowsTheBudget) {
  start({.threads = 1, .parallel = 4, .resizable = true, .set_aside = kGiB});
  const uint64_t before = scheduler->status().ram.budget;
  run(request_for(random_tokens(1900, 1)));
  EXPECT_ERROR(scheduler->set_budgets({kMiB}), "it needs --ram");
  EXPECT_ERROR(scheduler->set_budgets({.vram = kGiB}), "no GPU");
  EXPECT_EQ(scheduler->status().ram.budget, before);

  scheduler->set_budgets(budget_for(0.8));
  EXPECT_THAT(scheduler->context(), testing::AllOf(testing::Ge(1024), testing::Lt(1900)));
  EXPECT_LE(scheduler->status().ram.state, engine->setup().plan.ram.shared);
  run(request_for(random_tokens(scheduler->context(), 2)));
  scheduler->set_budgets({before});
  run(request_for(random_tokens(2000, 3)));
}

TEST_F(SchedulerTest, RaisingTheBudgetAdmitsARequestThatWaited) {
  start({.threads = 1, .context = 1000, .parallel = 4, .set_aside = kGiB});
  const Budgets tight = budget_for(1.1);
  const Budgets ample = budget_for(3);
  scheduler.reset();
  engine->set_budgets(tight, 0);
  OnlineAdmission admission;
  Scheduler stepped(*engine, admission, {});
  for (const uint32_t seed : {1, 2}) stepped.add(request_for(random_tokens(900, seed), 50));
  while (stepped.work().decoded_tokens < 2) stepped.step();
  ASSERT_EQ(stepped.waiting().size(), 1);

  engine->set_budgets(ample, 0);
  stepped.on_budgets_changed();
  stepped.step();
  EXPECT_TRUE(stepped.waiting().empty());
}

TEST_F(SchedulerTest, HostMemoryDoesNotComeOutOfThePrefixCachesShare) {
  MemoryManager& memory = engine->memory();
  const auto busy = memory.mark_busy();
  const uint64_t bytes = memory.ram().state_limit() - kMiB;
  const MemoryReservation held(memory.ram(), bytes);
  EXPECT_TRUE(memory.can_spare({{1, 1}, bytes}, 1));
}

TEST_F(SchedulerTest, ABudgetBeyondTheMachineIsRefused) {
  const uint64_t too_much = total_memory() + 1;
  EXPECT_ERROR(scheduler->set_budgets({too_much}), "more RAM than this machine has");
  EXPECT_ERROR(start({.ram = too_much}), "more RAM than this machine has");
}

TEST_F(SchedulerTest, StoppingEndsEveryJob) {
  const RequestPtr request = request_for(random_tokens(900, 1));
  const RequestPtr parked = request_for(random_tokens(900, 2));
  once_at(*parked, 0.5, [&] { parked->cancel = true; });
  scheduler->submit(parked);
  parked->wait();
  scheduler->submit(request);
  scheduler.reset();
  EXPECT_EQ(request->ended.wait_for(std::chrono::seconds(0)), std::future_status::ready);
}

}  // namespace
}  // namespace spillway
