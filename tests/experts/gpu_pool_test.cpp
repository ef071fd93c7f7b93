#include <set>

#include "cuda_standin/control.h"
#include "device/cuda/open.h"
#include "experts/stored_experts.h"
#include "support/expect_error.h"

namespace spillway {
namespace {

constexpr size_t kMaxRows = 5000;

class GpuPoolTest : public StoredExperts {
 protected:
  struct Sizes {
    double ram;
    double vram;
    MissMode mode = MissMode::kAuto;
    size_t first_layer = 0;
    MissCosts times = {1e-3, 1e-3, 1e-4, 1e-3};
  };

  void make_pool(const Sizes& sizes) {
    // The CPU is timed by a clock that ticks when it is read.
    const GpuTier tier{
        *gpu,       sizes.first_layer,
        sizes.mode, {2, sizes.times},
        kMaxRows,   [tick = sizes.times.cpu, now = 0.0]() mutable { return now += 4 * tick; }};
    first_layer = sizes.first_layer;
    pool.reset();
    pool = std::make_unique<ExpertPool>(device, catalog, Usage(kLayers, kExperts),
                                        ReadMethod::kDirect, ram_bytes(sizes.ram), &tier);
    pool->resize_vram(vram_bytes(sizes.vram));
  }

  uint64_t vram_bytes(double share) const {
    return part_of(VramCache::shape(catalog, first_layer, gpu->allocation_unit()), share);
  }

  void check(size_t layer, Routing routing) {
    const std::vector<float> wanted = expected(layer, routing);
    Device& owner = layer >= first_layer ? *gpu : static_cast<Device&>(device);
    const size_t rows = routing.x.size() / kHidden;
    const Rows all = Rows::dense(activations(owner).floats(), 2 * rows, kHidden);
    owner.zero(all.data, 2 * routing.x.size() * sizeof(float));
    owner.upload(std::as_bytes(std::span(routing.x)), all.data);
    gpu->wait(gpu->record(Accelerator::StreamId::kCompute));
    if (routed_by_gpu) {
      ASSERT_TRUE(pool->routes_on_gpu(layer, rows, kTopK, Phase::kDecode));
      // Equal logits give the routes their weights.
      const ExpertLayer work{.x = all.slice(0, rows),
                             .logits = Rows::dense(zeros->floats(), rows, kExperts),
                             .rule = {.top_k = kTopK, .renormalize = true, .scale = 0.3F * kTopK},
                             .named = routing.routes,
                             .y = all.slice(rows, rows)};
      pool->run_on_gpu(layer, work, {});
    } else {
      pool->submit(layer, all.slice(0, rows), routing.routes, phase_with_prompt(rows));
      pool->finish(all.slice(rows, rows));
    }

    std::vector<float> sums(wanted.size());
    owner.download(all.row(rows), std::as_writable_bytes(std::span(sums)));
    for (size_t i = 0; i < sums.size(); ++i) {
      ASSERT_NEAR(sums[i], wanted[i], 1e-5) << "layer " << layer << ", " << rows << " rows";
    }
  }

  ExpertStats check_step(const Routing& routing) {
    const ExpertStats before = pool->stats();
    pool->begin_batch(routing.x.size() / kHidden, kTopK);
    for (size_t layer = 0; layer < kLayers; ++layer) check(layer, routing);
    pool->settle();
    return pool->stats() - before;
  }

  const Buffer& activations(const Device& owner) const {
    return &owner == &device ? *on_cpu : *on_gpu;
  }

  standin::ScopedSettings card{{}};
  std::unique_ptr<Accelerator> gpu = cuda::open(true);
  std::unique_ptr<Buffer> on_gpu = gpu->allocate(2 * kMiB);
  std::unique_ptr<Buffer> on_cpu = device.allocate(kMiB);
  std::unique_ptr<Buffer> zeros = gpu->allocate(64 * kKiB);
  bool routed_by_gpu = false;
  size_t first_layer = 0;
  std::unique_ptr<ExpertPool> pool;
};

TEST_F(GpuPoolTest, IsRightAtEverySizeOfBothCachesAndInEveryOrder) {
  uint32_t seed = 0;
  for (const Sizes& sizes : std::vector<Sizes>{{0, 0},
                                               {0, 0.5, MissMode::kCopy},
                                               {1, 0, MissMode::kCopy},
                                               {0.3, 0.3},
                                               {0.3, 0.3, MissMode::kCpu},
                                               {1, 1},
                                               {0.1, 0.2, MissMode::kAuto, 2}}) {
    SCOPED_TRACE(fmt::format("RAM {}, VRAM {}", sizes.ram, sizes.vram));
    standin::configure({.seed = ++seed});
    make_pool(sizes);
    for (const size_t rows : {1, 130, 1, 3, 20, 1}) check_step(random_routing(rows, ++seed));
  }
}

TEST_F(GpuPoolTest, IsRightWhenTheCpuSharesALongPrompt) {
  uint32_t seed = 0;
  for (const auto& [ram, vram] : {std::pair{1.0, 0.3}, {1.0, 0.0}, {0.3, 0.3}, {0.0, 0.0}}) {
    SCOPED_TRACE(fmt::format("RAM {}, VRAM {}", ram, vram));
    ++seed;
    standin::configure({.seed = seed, .link_rate = 1e7, .refuse_pinning = seed == 2});
    make_pool({ram, vram, MissMode::kAuto, 0, {1.5e-3, 2e-4, 2e-5, 1e-5}});
    pool->fill_ram();
    pool->warm_up();
    const size_t rows = seed == 1 ? 512 : 140;
    for (const size_t layer : {0, 1}) check(layer, random_routing(rows, seed + layer));
    const ExpertStats stats = pool->stats();
    EXPECT_GT(stats.computed_on_cpu, 0);
    EXPECT_GT(stats.copied, 0);
    check(0, random_routing(1, seed));
    EXPECT_EQ(pool->count_leaked_slots(), 0);
  }
}

TEST_F(GpuPoolTest, ReturnsTheCpusShareOfAPromptInOneCopy) {
  make_pool({1, 0, MissMode::kCpu});
  const standin::Counters before = standin::counters();
  check(0, random_routing(512, 1));
  // One more is the test's own, of the input.
  EXPECT_LE(standin::counters().copies_to_device - before.copies_to_device, 2);
  EXPECT_LE(standin::counters().launches - before.launches, 3);
}

TEST_F(GpuPoolTest, CopiesNothingOfAnyPromptIfTheCpuIsToTakeEveryMiss) {
  make_pool({0.3, 0.3, MissMode::kCpu});
  EXPECT_EQ(check_step(random_routing(130, 1)).computed_on_cpu, catalog.size());
  // Its sums go back in three parts.
  pool->begin_batch(4200, kTopK);
  check(0, random_routing(4200, 2));
  EXPECT_EQ(pool->stats().computed_on_cpu, catalog.size() + kExperts);
  EXPECT_EQ(pool->stats().bytes_copied, 0);
}

TEST_F(GpuPoolTest, ServesAndRecordsTheMissesOfLayersThatTheGpuRoutes) {
  routed_by_gpu = true;
  uint32_t seed = 0;
  for (const MissMode mode : {MissMode::kAuto, MissMode::kCopy, MissMode::kCpu}) {
    standin::configure({.seed = ++seed});
    make_pool({0.5, 0.3, mode});
    std::vector<float> uses(kExperts);
    const std::vector<size_t> batches = {1, 3, 1, 8};
    for (const size_t rows : batches) {
      const Routing routing = random_routing(rows, ++seed);
      std::set<uint32_t> used;
      for (const Route& route : routing.routes) {
        used.insert(route.expert);
        uses[route.expert] += 1 / static_cast<float>(rows * batches.size());
      }
      EXPECT_EQ(check_step(routing).gpu_uses(), kLayers * used.size());
    }
    for (ExpertId id = 0; id < catalog.size(); ++id) {
      EXPECT_NEAR(pool->usage().rate(id), uses[id % kExperts], 1e-6);
    }
    EXPECT_EQ(pool->count_leaked_slots(), 0);
  }
}

TEST_F(GpuPoolTest, GetsPastHitsThatALaterWaveNeeds) {
  make_pool({0, 0, MissMode::kCopy});
  // Each leaves its last experts in both caches, and they are the next one's second wave.
  for (const uint32_t seed : {1, 2}) check(0, random_routing(1000, seed));
}

TEST_F(GpuPoolTest, APromptReadsAndCopiesEachExpertOnce) {
  // With less than a layer in either cache, and with two layers in each.
  for (const double share : {0.0, 0.7}) {
    make_pool({share, share, MissMode::kCopy});
    const ExpertStats stats = check_step(random_routing(130, 1));
    EXPECT_EQ(stats.misses, catalog.size());
    EXPECT_EQ(stats.copied, catalog.size());
    uint64_t slots = 0;
    for (ExpertId id = 0; id < catalog.size(); ++id) slots += catalog[id].layout().bytes();
    EXPECT_EQ(stats.bytes_copied, slots);
    EXPECT_LE(stats.bytes_read, slots);
  }
}

TEST_F(GpuPoolTest, CopiesTheNextLayerOfAPromptBeforeItsRoutingIsKnown) {
  make_pool({1, 1, MissMode::kCopy});
  pool->resize_vram(vram_bytes(0));
  pool->fill_ram();
  pool->warm_up();
  pool->resize_vram(vram_bytes(0.9));
  check(1, random_routing(130, 1));
  const uint64_t ahead = pool->stats().bytes_copied;
  const ExpertStats stats = pool->stats();
  EXPECT_GT(ahead / catalog[0].layout().bytes(), stats.copied + kExperts / 2);
}

TEST_F(GpuPoolTest, SendsForTheFirstLayersOfALongPromptAsItBegins) {
  make_pool({1, 0, MissMode::kCopy});
  pool->fill_ram();
  pool->warm_up();
  pool->resize_vram(vram_bytes(1));
  const ExpertStats before = pool->stats();
  pool->begin_batch(1, kTopK);
  EXPECT_EQ(pool->stats().bytes_copied, before.bytes_copied);
  pool->begin_batch(130, kTopK);
  EXPECT_GT((pool->stats() - before).bytes_copied, kExperts / 2 * catalog[0].layout().bytes());
  check_step(random_routing(130, 1));
  EXPECT_EQ(pool->count_leaked_slots(), 0);
}

TEST_F(GpuPoolTest, FillsVramFromEveryLayerWhenNothingIsKnownOfTheirUse) {
  make_pool({1, 0.5, MissMode::kCpu});
  pool->fill_ram();
  pool->warm_up();
  for (size_t layer = 0; layer < kLayers; ++layer) {
    const ExpertStats before = pool->stats();
    for (uint32_t seed = 0; seed < 4; ++seed) check(layer, random_routing(8, seed));
    const ExpertStats stats = pool->stats() - before;
    EXPECT_GT(stats.vram_hits, 0) << "layer " << layer;
    EXPECT_GT(stats.computed_on_cpu, 0) << "layer " << layer;
  }
}

TEST_F(GpuPoolTest, APromptLeavesWhatDecodeHasCached) {
  make_pool({1, 0.7, MissMode::kCopy});
  const Routing token = random_routing(1, 1);
  EXPECT_EQ(check_step(token).copied, kLayers * kTopK);
  check_step(random_routing(130, 2));
  EXPECT_EQ(check_step(token).vram_hits, kLayers * kTopK);
}

TEST_F(GpuPoolTest, VramNeedsNoCopyInRam) {
  make_pool({0, 1, MissMode::kCopy});
  const Routing token = random_routing(1, 1);
  check_step(token);
  const ExpertStats again = check_step(token);
  EXPECT_EQ(again.vram_hits, kLayers * kTopK);
  EXPECT_EQ(again.bytes_read, 0);
}

TEST_F(GpuPoolTest, PinsRamAndReleasesItOnShrinking) {
  make_pool({1, 0.2});
  const uint64_t before = standin::counters().pinned + RamCache::pinning_bytes(catalog);
  pool->fill_ram();
  pool->warm_up();
  EXPECT_EQ(standin::counters().pinned - before, ram_bytes(1));
  for (const double share : {0.4, 0.0, 1.0}) {
    pool->resize_ram(ram_bytes(share));
    EXPECT_LE(standin::counters().pinned - before, pool->ram_bytes());
    check_step(random_routing(2, 1));
  }
}

TEST_F(GpuPoolTest, NamesTheFileThatFailsAndRecovers) {
  make_pool({0.2, 0.2});
  const Routing routing = random_routing(130, 1);
  std::filesystem::resize_file(file->path(), content.size() - 100'000);
  EXPECT_ERROR(check_step(routing), file->path().string() + ": cannot read");
  pool->warm_up();
  folder.write("experts", content);
  check_step(routing);
}

}  // namespace
}  // namespace spillway
