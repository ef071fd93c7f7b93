#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "device/cpu/cpu_device.h"
#include "experts/expert_pool.h"
#include "support/temp_dir.h"

namespace spillway {

inline constexpr size_t kLayers = 4;
inline constexpr size_t kExperts = 24;
inline constexpr size_t kTopK = 5;
inline constexpr size_t kHidden = 40;

// The last layer's experts are larger, and so have slots of their own.
constexpr size_t expert_width(size_t layer) { return layer + 1 < kLayers ? 30 : 150; }

inline std::vector<float> random_floats(size_t count, std::mt19937& random) {
  std::normal_distribution<float> normal(0, 0.2F);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

struct Routing {
  std::vector<float> x;
  std::vector<Route> routes;
};

inline Routing random_routing(size_t rows, uint32_t seed) {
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

// A file of small experts, and what they should compute.
class StoredExperts : public testing::Test {
 protected:
  StoredExperts() {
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

  static uint64_t part_of(const CacheShape& shape, double share) {
    const auto span = static_cast<double>(shape.max_bytes() - shape.min_bytes());
    return shape.min_bytes() + std::lround(share * span);
  }
  uint64_t ram_bytes(double share) const { return part_of(RamCache::shape(catalog), share); }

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

}  // namespace spillway
