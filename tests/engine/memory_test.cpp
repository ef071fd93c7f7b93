#include <gtest/gtest.h>

#include "engine/memory/memory_tier.h"
#include "engine/planning/memory_plan.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

Footprint large_model() {
  return {.process = 50 * kMiB,
          .weights = kGiB,
          .workspace = [](size_t chunk) { return 20 * kMiB + chunk * 24 * kKiB; },
          .min_expert_cache = 4 * kMiB,
          .max_expert_cache = 18 * kGiB,
          .recurrent_state = 60 * kMiB,
          .state_block = 6 * kMiB,
          .pages_per_block = 3,
          .model_context = 262'144};
}

uint64_t least_vram(const Footprint& model) {
  return least_budget(model, assured_on_gpu({}, model.model_context, true), 16384);
}

uint64_t most_used(const Footprint& model, const MemoryPlan& plan) {
  return model.process + model.weights + model.workspace(plan.prefill_chunk) +
         model.state(plan.context) + model.min_expert_cache;
}

TEST(MemoryPlan, StaysWithinEveryBudgetThatItAccepts) {
  const Footprint model = large_model();
  const uint64_t least = needed_mib(model, {}, 1024) * kMiB;
  EXPECT_ERROR(plan_memory({}, {model, least - 3 * kMiB}), fmt::format("--ram {}M", least / kMiB));
  for (uint64_t ram = least; ram < 40 * kGiB; ram += ram / 7) {
    EXPECT_LE(most_used(model, plan_memory({}, {model, ram})), ram);
    for (uint64_t vram = least_vram(model); vram < 40 * kGiB; vram += vram / 3) {
      const MemoryPlan plan = plan_memory({}, {model, ram}, MemorySpec{model, vram});
      EXPECT_GE(plan.context, 1024);
      EXPECT_LE(most_used(model, plan), std::min(ram, vram));
    }
  }
}

TEST(MemoryPlan, ABudgetHoldsItsContextAgainUnlessTheProcessHasGrownMuch) {
  const Footprint first = large_model();
  const uint64_t budget = least_budget(first, {}, 9000);
  const size_t context = plan_memory({}, {first, budget}).context;
  const auto resume = [&](uint64_t growth) {
    Footprint later = first;
    later.process += growth;
    later.process_peak = budget + growth;
    discount_growth(later, {first.process, budget});
    return plan_memory({.context = context}, {later, budget}).context;
  };
  EXPECT_EQ(resume(4 * kKiB), context);
  EXPECT_EQ(resume(8 * kMiB), context);
  EXPECT_ERROR(resume(128 * kMiB), "it needs --ram");
}

TEST(MemoryPlan, TakesLongerChunksWhenExpertsMustTravel) {
  const MemorySpec ample{large_model(), 32 * kGiB};
  const MemorySpec scarce{large_model(), 8 * kGiB};
  const size_t in_place = plan_memory({}, ample).prefill_chunk;
  EXPECT_GT(plan_memory({}, scarce).prefill_chunk, in_place);
  EXPECT_GT(plan_memory({}, ample, scarce).prefill_chunk, in_place);
  EXPECT_EQ(plan_memory({}, scarce).context, large_model().model_context);
}

TEST(MemoryPlan, FillsAGpusTilesWhereThatDisplacesNoExpert) {
  const Footprint model = large_model();
  const MemorySpec ample{model, 32 * kGiB};
  EXPECT_EQ(plan_memory({}, ample, ample).prefill_chunk, 8192);
  // From the least VRAM that holds every expert, a short chunk is all that fits beside them.
  const auto chunk_in = [&](uint64_t vram) {
    return plan_memory({}, ample, MemorySpec{model, vram}).prefill_chunk;
  };
  uint64_t vram = 19 * kGiB;
  while (chunk_in(vram) > 8192) vram += 16 * kMiB;
  EXPECT_EQ(chunk_in(vram), plan_memory({}, ample).prefill_chunk);
}

TEST(MemoryPlan, AFullCardStillHasAUsefulChunkAndContext) {
  const MemorySpec full{large_model(), least_vram(large_model())};
  const MemoryPlan plan = plan_memory({}, {large_model(), 8 * kGiB}, full);
  EXPECT_EQ(plan.prefill_chunk, 4096);
  EXPECT_GE(plan.context, 16384);
}

// A machine of 1,000 bytes, and a cache that fills whatever it is given.
class SharedMemoryTest : public testing::Test {
 protected:
  SharedMemoryTest() { memory.fit_cache(); }

  uint64_t settle() {
    memory.measure_free_memory();
    memory.fit_cache();
    return cache;
  }

  uint64_t others = 0;
  uint64_t state = 0;
  uint64_t cache = 0;
  std::recursive_mutex lock;
  MemoryTier memory{{"--ram", 800, 100, 10, 5000},
                    {[this] { return 1000 - others - state - cache; }, [this] { return cache; },
                     [this](uint64_t bytes) { cache = bytes; }},
                    lock};
};

TEST_F(SharedMemoryTest, TheCacheHasWhatSequencesLeave) {
  memory.take(state = 300);
  EXPECT_EQ(cache, 500);
  EXPECT_ERROR(memory.take(491), "raise --ram");
  memory.give_back(std::exchange(state, 0));
  EXPECT_EQ(settle(), 800);
}

TEST_F(SharedMemoryTest, TheCacheRestoresTheReserveAndComesBack) {
  others = 140;
  EXPECT_FALSE(memory.under_pressure());
  EXPECT_EQ(settle(), 800);

  for (; others < 950; others += 45) {
    if (memory.under_pressure()) memory.measure_free_memory();
    EXPECT_GE(1000 - others - cache, 50);
  }
  others = 940;
  EXPECT_EQ(settle(), 10);
  others = 300;
  memory.measure_free_memory();
  EXPECT_EQ(cache, 10) << "looking around must never allocate";
  EXPECT_EQ(settle(), 600);
}

TEST_F(SharedMemoryTest, FreesMoreUntilTheCacheIsAtItsLeast) {
  for (uint64_t before = cache; memory.free_more(); before = cache) ASSERT_LT(cache, before);
  EXPECT_EQ(cache, 10);
  EXPECT_EQ(settle(), 800);
}

}  // namespace
}  // namespace spillway
