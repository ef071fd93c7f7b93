#include "experts/expert_pool.h"

#include "experts/stored_experts.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

class ExpertPoolTest : public StoredExperts, public testing::WithParamInterface<ReadMethod> {
 protected:
  void SetUp() override {
    if (GetParam() == ReadMethod::kIoUring && !ring_available()) GTEST_SKIP() << "no io_uring here";
  }

  ExpertPool make_pool(double share, Usage usage = {kLayers, kExperts}) {
    return {device,           catalog, std::move(usage), GetParam(),
            ram_bytes(share), nullptr, PrefetchMode::kOn};
  }

  static void predict(ExpertPool& pool, size_t layer, Routing routing) {
    pool.prefetch_predicted(layer, [&] { return std::span(routing.routes); });
  }

  static std::vector<float> run(ExpertPool& pool, size_t layer, Routing routing,
                                std::optional<Phase> phase = {}) {
    std::vector<float> sums(routing.x.size());
    const size_t rows = sums.size() / kHidden;
    pool.submit(layer, Rows::dense(routing.x.data(), rows, kHidden), routing.routes,
                phase.value_or(phase_with_prompt(rows)));
    pool.finish(Rows::dense(sums.data(), rows, kHidden));
    return sums;
  }

  static ExpertStats run_step(ExpertPool& pool, const Routing& routing,
                              std::optional<Phase> phase = {}) {
    const ExpertStats before = pool.stats();
    for (size_t layer = 0; layer < kLayers; ++layer) run(pool, layer, routing, phase);
    return pool.stats() - before;
  }
};

TEST_P(ExpertPoolTest, GivesTheSameBitsAtEveryCacheSize) {
  std::vector<std::unique_ptr<ExpertPool>> pools;
  for (const double share : {0.0, 0.1, 0.5, 1.0}) {
    pools.emplace_back(new ExpertPool(make_pool(share)))->fill_ram();
  }
  uint32_t seed = 0;
  // 230 rows take two waves, and leave hits for the second that the first must get past.
  for (const size_t rows : {1, 230, 230, 1, 3, 20, 1}) {
    for (const size_t layer : {0, 1, 2, 3, 3}) {
      const Routing routing = random_routing(rows, ++seed);
      const std::vector<float> sums = expected(layer, routing);
      for (const auto& pool : pools) ASSERT_EQ(run(*pool, layer, routing), sums);
    }
  }
}

TEST_P(ExpertPoolTest, ReadsEachExpertOncePerStep) {
  uint64_t all_bytes = 0;
  for (ExpertId id = 0; id < catalog.size(); ++id) {
    const ReadLayout layout = catalog[id].layout();
    for (const auto& extent : layout.extents()) all_bytes += extent.range.size;
  }
  for (const double share : {0.0, 0.3, 1.0}) {
    ExpertPool pool = make_pool(share);
    const ExpertStats stats = run_step(pool, random_routing(300, 1));
    EXPECT_EQ(stats.misses, catalog.size());
    EXPECT_EQ(stats.bytes_read, all_bytes);
  }
}

TEST_P(ExpertPoolTest, StopsReadingAheadWhatPromptsDoNotUse) {
  ExpertPool pool = make_pool(0.3);
  Routing routing = random_routing(300, 1);
  std::erase_if(routing.routes, [](const Route& route) { return route.expert < kExperts / 2; });
  run_step(pool, routing);
  pool.resize_ram(ram_bytes(0));
  pool.resize_ram(ram_bytes(0.3));
  uint64_t used_bytes = 0;
  for (ExpertId id = 0; id < catalog.size(); ++id) {
    if (id % kExperts >= kExperts / 2) used_bytes += catalog[id].layout().bytes();
  }
  EXPECT_LE(run_step(pool, routing).bytes_read, used_bytes);
}

TEST_P(ExpertPoolTest, APromptLeavesWhatDecodeHasCached) {
  ExpertPool pool = make_pool(0.7);
  const Routing token = random_routing(1, 1);
  EXPECT_EQ(run_step(pool, token).misses, kLayers * kTopK);
  EXPECT_EQ(run_step(pool, random_routing(300, 2)).hits, kLayers * kTopK);
  run_step(pool, random_routing(300, 3));
  EXPECT_EQ(run_step(pool, token).misses, 0);
}

TEST_P(ExpertPoolTest, APromptLeavesWhatManyConcurrentDecodesHaveCached) {
  Routing answers = random_routing(32, 1);
  std::erase_if(answers.routes, [](const Route& route) { return route.expert >= kTopK; });
  Routing prompt = random_routing(300, 2);
  std::erase_if(prompt.routes, [](const Route& route) { return route.expert < kTopK; });
  for (const Phase phase : {Phase::kDecode, Phase::kPrefill}) {
    ExpertPool pool = make_pool(0.7);  // room for a full ring beside the answers' experts
    run_step(pool, answers, phase);
    for (size_t i = 0; i < 8; ++i) run_step(pool, prompt);
    EXPECT_EQ(run_step(pool, answers, phase).misses == 0, phase == Phase::kDecode);
  }
}

TEST_P(ExpertPoolTest, HitsEvenWhenATokenOutnumbersTheSlots) {
  ExpertPool pool = make_pool(0.12);  // LRU would miss every time
  const Routing token = random_routing(1, 1);
  run_step(pool, token);
  const ExpertStats stats = run_step(pool, token);
  EXPECT_GT(stats.misses, 0);
  EXPECT_GE(stats.hits, kTopK);
}

TEST_P(ExpertPoolTest, ReadsExpectedExpertsAtOnceAndCountsThemAsMisses) {
  ExpertPool pool = make_pool(0.5);
  const Routing token = random_routing(1, 1);
  for (const Route& route : token.routes) pool.prefetch(2, route.expert);
  pool.warm_up();
  const uint64_t read_early = pool.stats().bytes_read;
  EXPECT_EQ(run(pool, 2, token), expected(2, token));
  EXPECT_EQ(pool.stats().bytes_read, read_early);
  EXPECT_EQ(pool.stats().misses, kTopK);

  for (const Route& route : token.routes) pool.prefetch(2, route.expert);
  run(pool, 2, token);
  EXPECT_EQ(pool.stats().hits, kTopK);
}

TEST_P(ExpertPoolTest, CountsRightGuessesAsMissesAndReadsThemOnce) {
  ExpertPool pool = make_pool(0.9);
  Routing token = random_routing(1, 1);
  token.routes.resize(3);
  predict(pool, 2, token);
  pool.warm_up();
  const uint64_t read_early = pool.stats().bytes_read;
  Routing others = token;
  others.routes.erase(others.routes.begin());
  EXPECT_EQ(run(pool, 2, others), expected(2, others));
  const ExpertStats stats = pool.stats();
  EXPECT_EQ(stats.bytes_read, read_early);
  EXPECT_EQ(stats.prefetches, 3);
  EXPECT_EQ(stats.prefetch_hits, 2);
  EXPECT_EQ(stats.misses, 2);
}

TEST_P(ExpertPoolTest, WrongGuessesChangeNoResultAndFlushNothing) {
  for (const double share : {0.0, 0.4}) {
    ExpertPool pool = make_pool(share);
    const Routing token = random_routing(1, 1);
    run_step(pool, token);
    const ExpertStats before = pool.stats();
    for (uint32_t turn = 0; turn < 100; ++turn) {
      predict(pool, turn % kLayers, random_routing(1, 2 + turn));
      ASSERT_EQ(run(pool, turn % kLayers, token), expected(turn % kLayers, token));
      pool.warm_up();
    }
    EXPECT_EQ((pool.stats() - before).misses == 0, share > 0);
    EXPECT_EQ(pool.count_leaked_slots(), 0);
  }
}

TEST_P(ExpertPoolTest, StartsWithWhatAnEarlierRunUsedMostAndFollowsAChange) {
  const Routing often = random_routing(1, 1);
  const Routing later = random_routing(1, 2);
  ExpertPool earlier = make_pool(0);
  for (uint32_t step = 0; step < 40; ++step) {
    run_step(earlier, step % 2 == 0 ? often : random_routing(1, 10 + step));
  }
  ExpertPool pool = make_pool(0.3, earlier.usage());
  pool.fill_ram();
  pool.warm_up();
  EXPECT_EQ(run_step(pool, often).misses, 0);
  for (size_t step = 0; step < 5; ++step) run_step(pool, later);
  EXPECT_EQ(run_step(pool, later).misses, 0);

  ExpertPool hurried = make_pool(0.1, earlier.usage());
  hurried.fill_ram();
  EXPECT_EQ(run(hurried, 1, later), expected(1, later));
}

TEST_P(ExpertPoolTest, ADraftHeadsExpertsCoolInStepsWithoutIt) {
  catalog.end_main_layers();
  catalog.add_layer(std::vector(kExperts, catalog[0]));
  ExpertPool pool = make_pool(0.3, {kLayers + 1, kExperts});
  const Routing token = random_routing(1, 1);
  for (size_t step = 0; step < 50; ++step) {
    run_step(pool, token);
    if (step % 10 == 0) run(pool, kLayers, token);
  }
  EXPECT_NEAR(pool.usage().rate(catalog.id(kLayers, token.routes[0].expert)), 0.1, 0.01);
}

TEST_P(ExpertPoolTest, ShrinksWhileFillingAndGrowsBack) {
  ExpertPool pool = make_pool(1);
  pool.fill_ram();
  const Routing routing = random_routing(40, 1);
  for (const double share : {0.0, 1.0}) {
    pool.resize_ram(ram_bytes(share));
    ASSERT_EQ(run(pool, 1, routing), expected(1, routing));
  }
  pool.fill_ram();
  pool.warm_up();
  EXPECT_EQ(run_step(pool, routing).misses, 0);
}

TEST_P(ExpertPoolTest, NamesTheFileThatFailsAndRecovers) {
  ExpertPool pool = make_pool(0.2);
  const Routing routing = random_routing(40, 1);
  std::filesystem::resize_file(file->path(), content.size() - 100'000);
  EXPECT_ERROR(run(pool, 3, routing), file->path().string() + ": cannot read");
  pool.warm_up();
  folder.write("experts", content);
  EXPECT_EQ(run(pool, 3, routing), expected(3, routing));
}

INSTANTIATE_TEST_SUITE_P(Methods, ExpertPoolTest,
                         testing::Values(ReadMethod::kIoUring, ReadMethod::kDirect,
                                         ReadMethod::kBuffered));

TEST(ReadQueue, StartsGuessesLastAndOnlyAFewAtATime) {
  const TempDir folder;
  const File file(folder.write("file", "x"));
  ReadQueue queue;
  std::array<Read, 4> reads;
  for (Read& read : reads) read.layout = ReadLayout({{{&file, 0, 32 * kMiB}}});
  auto& [spare, predict, hint, needed] = reads;
  queue.submit(spare, Read::Priority::kBackground);
  queue.submit(predict, Read::Priority::kSpeculative);
  queue.submit(hint, Read::Priority::kSoon);
  queue.submit(needed, Read::Priority::kNeeded);
  const auto next = [&] { return queue.take(false).value_or(ReadQueue::Piece()); };
  const std::array started = {next(), next()};
  EXPECT_EQ(started[0].read, &needed);
  EXPECT_EQ(started[1].read, &hint);
  EXPECT_EQ(next().read, nullptr);
  for (const auto& piece : started) queue.complete(piece, {});
  EXPECT_EQ(next().read, &predict);
  EXPECT_EQ(next().read, nullptr);
  queue.promote(spare, Read::Priority::kNeeded);
  EXPECT_EQ(next().read, &spare);
}

TEST(PrefetchTuner, FollowsWhicheverWayIsFaster) {
  PrefetchTuner judge(PrefetchMode::kAuto);
  const auto guesses_in_1000 = [&](double seconds_with, size_t misses) {
    size_t prefetches = 0;
    for (size_t turn = 0; turn < 10'000; ++turn) {
      const bool prefetched = judge.should_prefetch();
      judge.observe(prefetched, prefetched ? seconds_with : static_cast<double>(misses), misses);
      if (prefetched && turn >= 9000) ++prefetches;
    }
    return prefetches;
  };
  EXPECT_GT(guesses_in_1000(0.8, 1), 950);
  EXPECT_LT(guesses_in_1000(1.2, 1), 50);
  EXPECT_GT(guesses_in_1000(2.5, 3), 950);
  EXPECT_LT(guesses_in_1000(0.1, 0), 50) << "there is nothing to gain where nothing misses";
}

TEST(ReadLayout, MergesNeighboursAndKeepsTheirPlaceInTheBlock) {
  const TempDir folder;
  const File file(folder.write("file", "x"));
  const std::array<ByteRange, 4> ranges = {
      {{&file, 50'000, 10}, {&file, 5000, 3000}, {}, {&file, 8200, 4}}};
  const ReadLayout layout(ranges);
  EXPECT_EQ(layout.extents().size(), 2);
  EXPECT_EQ(layout.bytes(), 3 * kReadAlignment);
  EXPECT_EQ(layout.offset_of(ranges[3]), 8200 - kReadAlignment);
  EXPECT_EQ(layout.offset_of(ranges[0]), 2 * kReadAlignment + 50'000 % kReadAlignment);
}

}  // namespace
}  // namespace spillway
