#include "experts/expert_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "device/cpu/cpu_device.h"
#include "support/expect_error.h"
#include "support/temp_dir.h"

namespace spillway {
namespace {

constexpr size_t kLayers = 4;
constexpr size_t kExperts = 24;
constexpr size_t kTopK = 5;
constexpr size_t kHidden = 40;

// The last layer's experts are larger, and so have slots of their own.
constexpr size_t expert_width(size_t layer) { return layer + 1 < kLayers ? 30 : 150; }

std::vector<float> random_floats(size_t count, std::mt19937& random) {
  std::normal_distribution<float> normal(0, 0.2F);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

struct Routing {
  std::vector<float> x;
  std::vector<Route> routes;
};

Routing random_routing(size_t rows, uint32_t seed) {
  std::mt19937 random(seed);
  Routing routing{random_floats(rows * kHidden, random), {}};
  std::vector<uint32_t> experts(kExperts);
  std::iota(experts.begin(), experts.end(), 0);
  for (uint32_t row = 0; row < rows; ++row) {
    std::ranges::shuffle(experts, random);
    for (size_t k = 0; k < kTopK; ++k) routing.routes.push_back({experts[k], row, 0.3F});
  }
  return routing;
}

class ExpertPoolTest : public testing::TestWithParam<ReadMethod> {
 protected:
  void SetUp() override {
    if (GetParam() == ReadMethod::kRing && !ring_available()) GTEST_SKIP() << "no io_uring here";
    std::mt19937 random(kExperts);
    weights = random_floats(3 * kExperts * kHidden * (3 * 30 + 150), random);
    // An odd header leaves every tensor misaligned.
    content =
        "odd" + std::string(reinterpret_cast<const char*>(weights.data()), 4 * weights.size());
    file = std::make_unique<File>(folder.write("experts", content));

    uint64_t offset = 3;
    const auto next = [&](size_t rows, size_t cols) {
      const ByteRange codes{file.get(), offset, 4 * rows * cols};
      offset = codes.end();
      return StoredMatrix{{Encoding::kF32, rows, cols}, codes};
    };
    for (size_t layer = 0; layer < kLayers; ++layer) {
      std::vector<StoredExpert> experts(kExperts);
      for (StoredExpert& expert : experts) expert.gate = next(expert_width(layer), kHidden);
      for (StoredExpert& expert : experts) expert.up = next(expert_width(layer), kHidden);
      for (StoredExpert& expert : experts) expert.down = next(kHidden, expert_width(layer));
      catalog.add_layer(experts);
    }
  }

  uint64_t cache_bytes(double share) const {
    const uint64_t least = RamCache::min_bytes(catalog);
    return least + std::lround(share * static_cast<double>(RamCache::max_bytes(catalog) - least));
  }

  ExpertPool make_pool(double share) {
    return {device, catalog, std::make_unique<DecayedUsePolicy>(kLayers, kExperts), GetParam(),
            cache_bytes(share)};
  }

  static std::vector<float> run(ExpertPool& pool, size_t layer, Routing routing) {
    std::vector<float> sums(routing.x.size());
    const size_t rows = sums.size() / kHidden;
    pool.submit(layer, Rows::dense(routing.x.data(), rows, kHidden), routing.routes);
    pool.finish(Rows::dense(sums.data(), rows, kHidden));
    return sums;
  }

  static ExpertStats run_step(ExpertPool& pool, const Routing& routing) {
    const ExpertStats before = pool.stats();
    for (size_t layer = 0; layer < kLayers; ++layer) run(pool, layer, routing);
    return pool.stats() - before;
  }

  // One route at a time, from memory, in the order of the experts.
  std::vector<float> expected(size_t layer, Routing routing) {
    const auto in_memory = [&](const StoredMatrix& stored) {
      return Matrix{stored.format,
                    reinterpret_cast<const uint8_t*>(content.data()) + stored.codes.offset};
    };
    std::vector<float> sums(routing.x.size());
    std::vector<float> result(kHidden);
    const size_t rows = sums.size() / kHidden;
    const Rows out = Rows::dense(result.data(), 1, kHidden);
    std::ranges::stable_sort(routing.routes, {}, &Route::expert);
    for (const Route& route : routing.routes) {
      const StoredExpert& stored = catalog[catalog.id(layer, route.expert)];
      const ExpertWeights expert{in_memory(stored.gate), in_memory(stored.up),
                                 in_memory(stored.down)};
      device.expert_ffn(Rows::dense(routing.x.data(), rows, kHidden),
                        {{{expert, {&route, 1}, out}}});
      device.combine(out, {&route, 1}, Rows::dense(sums.data(), rows, kHidden));
    }
    return sums;
  }

  TempDir folder;
  std::vector<float> weights;
  std::string content;
  std::unique_ptr<File> file;
  ExpertCatalog catalog;
  cpu::CpuDevice device{2, false};
};

TEST_P(ExpertPoolTest, GivesTheSameBitsAtEveryCacheSize) {
  std::vector<std::unique_ptr<ExpertPool>> pools;
  for (const double share : {0.0, 0.1, 0.5, 1.0}) {
    pools.emplace_back(new ExpertPool(make_pool(share)))->fill_cache();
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

TEST_P(ExpertPoolTest, APromptLeavesWhatDecodeHasCached) {
  ExpertPool pool = make_pool(0.7);
  const Routing token = random_routing(1, 1);
  EXPECT_EQ(run_step(pool, token).misses, kLayers * kTopK);
  EXPECT_EQ(run_step(pool, random_routing(300, 2)).hits, kLayers * kTopK);
  run_step(pool, random_routing(300, 3));
  EXPECT_EQ(run_step(pool, token).misses, 0);
}

TEST_P(ExpertPoolTest, HitsEvenWhenATokenOutnumbersTheSlots) {
  ExpertPool pool = make_pool(0.12);  // LRU would miss every time
  const Routing token = random_routing(1, 1);
  run_step(pool, token);
  const ExpertStats stats = run_step(pool, token);
  EXPECT_GT(stats.misses, 0);
  EXPECT_GE(stats.hits, kTopK);
}

TEST_P(ExpertPoolTest, ShrinksWhileFillingAndGrowsBack) {
  ExpertPool pool = make_pool(1);
  pool.fill_cache();
  const Routing routing = random_routing(40, 1);
  for (const double share : {0.0, 1.0}) {
    pool.resize_cache(cache_bytes(share));
    ASSERT_EQ(run(pool, 1, routing), expected(1, routing));
  }
  pool.fill_cache();
  pool.wait_for_prefetches();
  EXPECT_EQ(run_step(pool, routing).misses, 0);
}

TEST_P(ExpertPoolTest, NamesTheFileThatFailsAndRecovers) {
  ExpertPool pool = make_pool(0.2);
  const Routing routing = random_routing(40, 1);
  std::filesystem::resize_file(file->path(), content.size() - 100'000);
  EXPECT_ERROR(run(pool, 3, routing), file->path().string() + ": cannot read");
  pool.wait_for_prefetches();
  folder.write("experts", content);
  EXPECT_EQ(run(pool, 3, routing), expected(3, routing));
}

INSTANTIATE_TEST_SUITE_P(Methods, ExpertPoolTest,
                         testing::Values(ReadMethod::kRing, ReadMethod::kDirect,
                                         ReadMethod::kBuffered));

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
