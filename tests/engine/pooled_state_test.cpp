#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "cuda_standin/control.h"
#include "device/cuda/open.h"
#include "engine/memory/memory_tier.h"
#include "state/sequence.h"

namespace spillway {
namespace {

// A page takes one unit of a GPU's memory, and the recurrent state two.
constexpr uint64_t kUnit = 2 * kMiB;
constexpr uint64_t kBudget = 200 * kUnit;

StateLayout hybrid_layout() {
  StateLayout layout;
  layout.add_kv_cache(kUnit);
  layout.add_recurrent(2 * kUnit);
  return layout;
}

// The expert cache is only a number, and would fill any budget.
class PooledState : public testing::Test {
 protected:
  PooledState() { tier.fit_cache(); }

  static uint64_t driver_calls() {
    return standin::counters().allocations + standin::counters().frees;
  }
  uint64_t allocated() const { return standin::counters().allocated - gpu->overhead_bytes(); }
  Sequence with_pages(size_t pages) {
    Sequence sequence(pools);
    sequence.reserve(pages * kPageTokens);
    sequence.commit(pages * kPageTokens);
    EXPECT_LE(allocated() + cache, kBudget);
    return sequence;
  }

  standin::ScopedSettings card{{.memory = kGiB}};
  std::unique_ptr<Accelerator> gpu = cuda::open(false);
  uint64_t machine = 2 * kBudget;
  uint64_t cache = 0;
  std::recursive_mutex lock;
  MemoryTier tier{{"--vram", kBudget, 0, kUnit, 2 * kBudget, true},
                  {[this] { return machine - allocated() - cache; }, [this] { return cache; },
                   [this](uint64_t bytes) { cache = bytes; }},
                  lock};
  std::array<StatePool, 1> pools{StatePool(*gpu, hybrid_layout(), tier)};
};

TEST_F(PooledState, ServesSnapshotsAndPagesThatComeAndGo) {
  Sequence sequence = with_pages(1);
  with_pages(2);
  const uint64_t calls = driver_calls();
  const uint64_t cache_before = cache;
  for (size_t step = 0; step < 5; ++step) {
    tier.measure_free_memory();
    tier.fit_cache();
    Sequence snapshot(pools);
    snapshot.assign(sequence);
    snapshot.reserve(kPageTokens + 1);
    EXPECT_EQ(cache, cache_before);
  }
  EXPECT_EQ(driver_calls(), calls);
  EXPECT_EQ(tier.state_bytes(), 3 * kUnit);
}

TEST_F(PooledState, GivesRecurrentStateOfZerosAgain) {
  std::vector<float> values(2 * kUnit / sizeof(float), 1);
  const float* used = nullptr;
  {
    const Sequence sequence(pools);
    used = sequence.recurrent({});
    gpu->upload(std::as_bytes(std::span(values)), sequence.recurrent({}));
  }
  const Sequence next(pools);
  ASSERT_EQ(next.recurrent({}), used);
  gpu->download(used, std::as_writable_bytes(std::span(values)));
  EXPECT_EQ(std::ranges::count(values, 0.0F), values.size());
}

TEST_F(PooledState, LeavesNearlyAllOfALongSequenceToTheExperts) {
  with_pages(12);
  tier.fit_cache();
  EXPECT_EQ(allocated(), 6 * kUnit);
  EXPECT_EQ(cache, kBudget - allocated());
}

TEST_F(PooledState, YieldsBeforeTheExpertCacheDoes) {
  with_pages(4);
  const uint64_t cache_before = cache;
  tier.set_budget(kBudget - kUnit);
  EXPECT_EQ(allocated(), 5 * kUnit);

  machine = kBudget - 2 * kUnit;
  tier.measure_free_memory();
  EXPECT_EQ(allocated(), 4 * kUnit);

  const MemoryReservation of_another_size(tier, kUnit);
  EXPECT_EQ(allocated(), 3 * kUnit);

  EXPECT_TRUE(tier.free_more());
  EXPECT_EQ(allocated(), 0);
  EXPECT_EQ(cache, cache_before);
}

}  // namespace
}  // namespace spillway
