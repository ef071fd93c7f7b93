// What a real GPU cannot be made to do on demand.

#include <chrono>
#include <fstream>
#include <thread>

#include "cuda_standin/control.h"
#include "engine/planning/probes.h"
#include "engine/requests.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

constexpr uint64_t kCard = 256 * kMiB;

class Elastic : public OnGpu {
 protected:
  static void change(const std::function<void(standin::Settings&)>& edit) {
    standin::Settings settings = standin::settings();
    edit(settings);
    standin::configure(settings);
  }
  static uint64_t allocated() { return standin::counters().allocated; }
  static void others_leave_free(uint64_t bytes) {
    change([&](auto& settings) { settings.taken_by_others = kCard - allocated() - bytes; });
  }

  // The tiny model's every allocation costs as much as a real one's could.
  standin::ScopedSettings gpu_info{{.memory = kCard, .small_unit = 2 * kMiB}};
};

TEST_F(Elastic, GivesVramBackInMidAnswerAndTakesItAgain) {
  Engine engine(checkpoint, options, {});
  std::vector<uint64_t> held;
  expect_cpu_answer(engine, 40, 12, [&](size_t token) {
    held.push_back(allocated());
    if (token == 3) others_leave_free(0);
    if (token == 7) change([](auto& settings) { settings.taken_by_others = 0; });
    engine.memory().rebalance();
  });
  EXPECT_LE(held[5], held[2] - kCard / 16);
  EXPECT_EQ(held[10], held[2]);
}

TEST_F(Elastic, GivesVramBackWhileIdle) {
  Engine engine(checkpoint, options, {});
  expect_cpu_answer(engine, 40, 1);
  const uint64_t before = allocated();
  others_leave_free(0);
  // The bound is only so that a failure ends.
  for (int i = 0; i < 3000 && allocated() == before; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_LT(allocated(), before);
  expect_cpu_answer(engine, 40, 1);
}

TEST_F(Elastic, StateTakesVramFromExpertsWithinTheBudget) {
  options.vram = least_vram() + 24 * kMiB;
  standin::reset_peak();
  Engine engine(checkpoint, options, {});
  ASSERT_EQ(engine.setup().cpu_layers, 0);
  const BudgetSplit vram = engine.setup().plan.vram.value_or(BudgetSplit{});
  ASSERT_LT(vram.shared, vram.max_expert_cache + 6 * kMiB);
  EXPECT_GE(allocated() + 6 * kMiB, options.vram);

  expect_cpu_answer(engine, 300, 3);
  std::vector<Sequence> sequences;
  EXPECT_ERROR(while (true) sequences.push_back(engine.new_sequence()), "raise --vram");
  EXPECT_GT(sequences.size() * 2 * kMiB, vram.shared - vram.min_expert_cache - 2 * kMiB);
  EXPECT_LE(standin::counters().peak_allocated, options.vram);
  sequences.clear();
  expect_cpu_answer(engine, 20, 3);
}

TEST_F(Elastic, GoesOnAfterAllocationsFail) {
  Engine engine(checkpoint, options, {});
  const uint64_t at_rest = allocated();
  // For state, which then takes from the cache; and for the cache, as it grows back.
  change([](auto& settings) { settings.failing_allocations = 3; });
  expect_cpu_answer(engine, 40, 6, [&](size_t token) {
    if (token != 2) return;
    change([](auto& settings) { settings.failing_allocations = 1; });
    engine.memory().rebalance();
  });
  EXPECT_EQ(standin::settings().failing_allocations, 0);
  engine.memory().rebalance();
  EXPECT_EQ(allocated(), at_rest);
}

TEST_F(Elastic, GoesOnWherePinningIsRefused) {
  options.vram = least_vram() + 20 * kMiB;
  options.misses = MissMode::kCopy;
  for (const size_t from_token : {0, 4}) {
    change([&](auto& settings) { settings.refuse_pinning = from_token == 0; });
    Engine engine(checkpoint, options, {});
    expect_cpu_answer(engine, 2, 12, [&](size_t token) {
      if (token == from_token) change([](auto& settings) { settings.refuse_pinning = true; });
    });
    EXPECT_GT(engine.expert_stats().copied, 0);
    EXPECT_EQ(standin::counters().pinned == 0, from_token == 0);
  }
}

TEST_F(Elastic, PinsWithinALimitAndNeverInMidAnswer) {
  options.vram = least_vram() + 20 * kMiB;
  options.misses = MissMode::kCopy;
  uint64_t limit = 0;
  {
    Engine engine(checkpoint, options, {});
    engine.warm_up();
    limit = standin::counters().pinned - engine.memory().ram_use().experts / 2;
  }
  change([&](auto& settings) { settings.pin_limit = limit; });
  Engine engine(checkpoint, options, {});
  const standin::Counters before = standin::counters();
  expect_cpu_answer(engine, 140, 6);
  engine.warm_up();
  EXPECT_EQ(standin::counters().pins_by_this_thread, before.pins_by_this_thread);
  EXPECT_GT(standin::counters().host_functions, before.host_functions);
  EXPECT_LT(standin::counters().pinned, limit);
}

TEST_F(Elastic, MeasuresTheLinkAsMostExpertsWillCrossIt) {
  const auto gpu = cuda::open(false);
  const auto uses_ring = [&] {
    const uint64_t before = standin::counters().host_functions;
    LinkProbe(*gpu, Mapping::kPage, 4 * kGiB).rate_alone();
    return standin::counters().host_functions > before;
  };
  EXPECT_FALSE(uses_ring());
  change([](auto& settings) { settings.pin_limit = kGiB; });
  EXPECT_TRUE(uses_ring());
}

TEST_F(Elastic, NeverSpillsWhereCudaOverstatesWhatIsFree) {
  change([](auto& settings) {
    settings.overstated = kGiB;
    settings.spills = true;
  });
  const uint64_t spills = standin::counters().spills;
  Engine engine(checkpoint, options, {});
  EXPECT_LT(engine.setup().plan.vram.value_or(BudgetSplit{}).budget, kCard);
  others_leave_free(0);
  expect_cpu_answer(engine, 20, 3);
  EXPECT_EQ(standin::counters().spills, spills);
}

TEST_F(Elastic, AnswersWithDraftsAllocateNothingAfterTheFirst) {
  options.draft = 3;
  Engine engine(checkpoint, options, {});
  AsyncScheduler scheduler(engine, {.prefix_caching = false});
  const std::vector requests = {request_for(random_tokens(10, 1), 8),
                                request_for(random_tokens(10, 1), 8)};
  std::vector<uint64_t> calls;
  for (const RequestPtr& request : requests) {
    request->at_token = [&](size_t index) {
      if (index < 8) return;
      calls.push_back(standin::counters().allocations + standin::counters().frees);
      // From the scheduler's thread, so that it is never idle.
      if (calls.size() == 1) scheduler.submit(requests[1]);
    };
  }
  scheduler.submit(requests[0]);
  for (const RequestPtr& request : requests) request->wait();
  EXPECT_GT(scheduler.status().drafts.drafted, 0);
  EXPECT_EQ(calls.at(1), calls.at(0));
}

#if __has_builtin(__builtin_clear_padding)
// Only the embedding's upload and attention's three kernels differ from one token to the next.
TEST_F(Elastic, ReplaysTheRestOfADecodeStepAsGraphs) {
  Engine engine(checkpoint, options, {});
  engine.warm_up();
  std::vector<uint64_t> launches;
  converse(engine, 140, 12, [&](size_t) { launches.push_back(standin::counters().launches); });
  constexpr size_t kSingle = 4;
  constexpr size_t kGraphs = 2;  // before and after attention
  constexpr size_t kHead = 1;    // which follows a copy
  EXPECT_LE(launches[11] - launches[10], kSingle + kGraphs + kHead);
}
#endif

TEST_F(Elastic, DecodesWithMissesAndResizingHoweverLateTheStreamsRun) {
  for (const uint32_t seed : {2, 3, 4, 5}) {
    SCOPED_TRACE(seed);
    change([&](auto& settings) { settings.seed = seed; });
    options.misses = seed % 2 == 0 ? MissMode::kCopy : MissMode::kAuto;
    Engine engine(checkpoint, options, {});
    engine.warm_up();
    expect_cpu_answer(engine, 2, 16, [&](size_t token) {
      if (token == 3) others_leave_free(0);
      if (token == 11) change([](auto& settings) { settings.taken_by_others = 0; });
      engine.memory().rebalance();
    });
    EXPECT_LT(engine.expert_stats().vram_hits, engine.expert_stats().gpu_uses());
  }
}

TEST_F(Elastic, StaysOnTheCpuIfTheKernelsDisagree) {
  options.device = DeviceChoice::kAuto;
  change([](auto& settings) { settings.wrong_kernels = true; });
  Engine engine(checkpoint, options, {});
  EXPECT_THAT(engine.setup().describe_devices(), testing::HasSubstr("disagrees with the CPU"));
  expect_cpu_answer(engine, 5, 1);
}

TEST_F(Elastic, ChecksAndMeasuresOnlyOnFirstUse) {
  options.device = DeviceChoice::kAuto;
  // The check is what launches kernels, and measuring is what copies.
  const auto load = [&] {
    const standin::Counters before = standin::counters();
    const Engine engine(checkpoint, options, {});
    return std::pair(standin::counters().launches - before.launches,
                     standin::counters().copies_to_device - before.copies_to_device);
  };
  const auto first = load();
  const auto later = load();
  EXPECT_LT(later.first, first.first);
  EXPECT_LT(later.second, first.second);

  options.threads = 1;
  const auto with_other_threads = load();
  EXPECT_EQ(with_other_threads.first, later.first);
  EXPECT_GT(with_other_threads.second, later.second);
  EXPECT_EQ(load(), later);
}

TEST_F(Elastic, UsesTheCpuWhereNothingFits) {
  options.device = DeviceChoice::kAuto;
  options.vram = kMiB;
  Engine engine(checkpoint, options, {});
  EXPECT_THAT(engine.setup().describe_devices(), testing::HasSubstr("it needs --vram"));
  expect_cpu_answer(engine, 5, 1);
}

}  // namespace
}  // namespace spillway
