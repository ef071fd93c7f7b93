#include "cuda_standin/control.h"
#include "device/cuda/open.h"
#include "experts/stored_experts.h"

namespace spillway {
namespace {

class Pinning : public StoredExperts {
 protected:
  // Beyond the device's own buffers.
  uint64_t pinned() const { return standin::counters().pinned - pinned_by_device; }
  void limit_to(uint64_t bytes) const {
    standin::configure({.memory = kGiB, .pin_limit = pinned_by_device + bytes});
  }
  void load(size_t experts = kLayers * kExperts) {
    for (ExpertId expert = 0; expert < experts; ++expert) {
      if (!cache.find(expert)) cache.load(expert, false, Read::Priority::kBackground);
    }
  }
  uint64_t pinned_after_loading() {
    load();
    cache.finish_pinning();
    return pinned();
  }

  standin::ScopedSettings card{{.memory = kGiB}};
  std::unique_ptr<Accelerator> gpu = cuda::open(true);
  uint64_t pinned_by_device = standin::counters().pinned;
  uint64_t headroom = RamCache::pinning_bytes(catalog);
  Usage usage{kLayers, kExperts};
  DecayedUsePolicy policy{usage};
  RamCache cache{catalog, policy, ReadMethod::kDirect, ram_bytes(1)};
};

TEST_F(Pinning, FollowsTheSlotsInUseOnAnotherThread) {
  const uint64_t own_pins = standin::counters().pins_by_this_thread;
  cache.pin_for(*gpu, 0);
  load(kExperts + 1);
  cache.finish_pinning();
  EXPECT_LE(pinned(), headroom + cache.bytes());
  EXPECT_GT(pinned(), headroom + cache.bytes() * 3 / 4);
  EXPECT_EQ(pinned_after_loading(), headroom + ram_bytes(1));
  EXPECT_EQ(standin::counters().pins_by_this_thread, own_pins);
}

TEST_F(Pinning, LeavesOutWhatOnlyTheCpuUses) {
  cache.pin_for(*gpu, kLayers - 1);
  EXPECT_EQ(pinned_after_loading(), headroom + kExperts * catalog.size_classes()[1].slot_bytes);
}

TEST_F(Pinning, LeavesHeadroomUnderALimitAlsoAfterResizing) {
  const uint64_t limit = ram_bytes(0.6);
  limit_to(limit);
  cache.pin_for(*gpu, 0);
  for (size_t round = 0; round < 3; ++round) {
    EXPECT_LE(pinned_after_loading(), limit - headroom);
    EXPECT_GT(pinned(), limit * 3 / 4);
    cache.resize(ram_bytes(0));
    EXPECT_LE(pinned(), cache.bytes());
    cache.resize(ram_bytes(1));
  }
}

TEST_F(Pinning, TakesNothingWhereThereIsNoHeadroom) {
  limit_to(headroom - 1);
  cache.pin_for(*gpu, 0);
  EXPECT_EQ(pinned_after_loading(), 0);
}

TEST_F(Pinning, ShrinksWhilePiecesAreUnderWay) {
  cache.pin_for(*gpu, 0);
  for (size_t round = 0; round < 20; ++round) {
    load();
    cache.resize(ram_bytes(0.04 * static_cast<double>(round)));
    ASSERT_LE(pinned(), headroom + cache.bytes());
    cache.resize(ram_bytes(1));
  }
  EXPECT_EQ(pinned_after_loading(), headroom + ram_bytes(1));
}

}  // namespace
}  // namespace spillway
