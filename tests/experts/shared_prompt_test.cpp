// The real pool on modelled devices, under a virtual clock. No time here is a real machine's.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "experts/expert_pool.h"
#include "experts/timed_device.h"
#include "support/temp_dir.h"

namespace spillway {
namespace {

using StreamId = Accelerator::StreamId;

constexpr double kMicro = 1e-6;
// Qwen3.6's routing. An expert fills a page, and is as large as 200 rows of input, as it is there.
constexpr size_t kLayers = 16;
constexpr size_t kExperts = 256;
constexpr size_t kTopK = 8;
constexpr size_t kHidden = 5;
constexpr size_t kWidth = 68;
constexpr size_t kMaxRows = 8192;

// In microseconds.
struct Machine {
  double copy;
  double cpu;        // for an expert
  double cpu_row;    // and for each of its rows
  double attention;  // the GPU's time for a token in a layer, besides its experts
  double skew = 0;   // the exponent of Zipf's law
  // The CPU takes this many times as long as it was measured to.
  double cpu_slowdown = 1;
  bool pins = true;
  double stall = 0;

  double cpu_seconds(size_t rows) const {
    return (cpu + cpu_row * static_cast<double>(rows)) * kMicro;
  }
  double gpu_seconds(size_t routes) const {
    return attention / 16 * static_cast<double>(routes) * kMicro;
  }
  // One layer in four has full attention, which takes longer.
  double attention_seconds(size_t layer, size_t rows) const {
    return (100 + (layer % 4 == 3 ? 1.6 : 0.8) * attention * static_cast<double>(rows)) * kMicro;
  }
  double link_rate() const { return Mapping::kPage / (copy * kMicro); }

  friend std::ostream& operator<<(std::ostream& out, const Machine& machine) {
    return out << "copy " << machine.copy << ", CPU " << machine.cpu << " + " << machine.cpu_row
               << " a row, attention " << machine.attention << ", skew " << machine.skew
               << ", slowdown " << machine.cpu_slowdown << ", pins " << machine.pins;
  }
};

using Prompt = std::vector<std::vector<Route>>;  // by layer

Prompt random_prompt(size_t rows, double skew) {
  std::mt19937 random(rows);
  std::vector<double> weights(kExperts);
  for (size_t i = 0; i < kExperts; ++i) weights[i] = std::pow(static_cast<double>(i + 1), -skew);
  Prompt prompt(kLayers);
  for (std::vector<Route>& routes : prompt) {
    std::ranges::shuffle(weights, random);
    std::discrete_distribution<uint32_t> choose(weights.begin(), weights.end());
    while (routes.size() < rows * kTopK) {
      const Route route{choose(random), static_cast<uint32_t>(routes.size() / kTopK), 1};
      const auto chosen = std::span(routes).subspan(route.row * kTopK);
      if (std::ranges::count(chosen, route.expert, &Route::expert) == 0) routes.push_back(route);
    }
  }
  return prompt;
}

// Of every number of misses that the CPU could take, those with the fewest rows. It knows the
// routing in advance, so its link never idles or copies in vain, and its host takes no time.
double best_split(const Machine& machine, const Prompt& prompt, const ExpertMap& map) {
  const double row_seconds = kHidden * sizeof(float) / machine.link_rate();
  double total = 0;
  for (size_t layer = 0; layer < kLayers; ++layer) {
    const size_t rows = prompt[layer].size() / kTopK;
    std::vector<std::vector<uint32_t>> misses(kExperts);
    for (const Route& route : prompt[layer]) {
      if (map.tiers[layer * kExperts + route.expert] == ExpertMap::Tier::kVram) continue;
      misses[route.expert].push_back(route.row);
    }
    std::erase_if(misses, [](const auto& its_rows) { return its_rows.empty(); });
    std::ranges::sort(misses, {}, &std::vector<uint32_t>::size);

    const double attention = machine.attention_seconds(layer, rows);
    double link = static_cast<double>(misses.size()) * machine.copy * kMicro;
    double gpu = attention + machine.gpu_seconds(rows * kTopK);
    double cpu = attention + static_cast<double>(rows) * row_seconds;
    double best = std::max(link, gpu);
    std::set<uint32_t> returned;
    for (const std::vector<uint32_t>& its_rows : misses) {
      link -= machine.copy * kMicro;
      gpu -= machine.gpu_seconds(its_rows.size());
      cpu += machine.cpu_slowdown * machine.cpu_seconds(its_rows.size());
      returned.insert(its_rows.begin(), its_rows.end());
      const double back = static_cast<double>(returned.size()) * row_seconds;
      best = std::min(best, std::max({link + back, cpu + back, gpu}));
    }
    total += best;
  }
  return total;
}

// All experts are in RAM, and 15% of them in VRAM, which has room for a ring besides.
class Simulation {
 public:
  Simulation(const ExpertCatalog& catalog, const Machine& machine, MissMode mode)
      : machine_(machine),
        gpu_(now_, {.is_gpu = true,
                    .expert_seconds = [this](size_t rows) { return machine_.gpu_seconds(rows); },
                    .link_rate = machine.link_rate(),
                    .call_seconds = 2 * kMicro,
                    .stall_seconds = machine.stall * kMicro,
                    .pins = machine.pins}),
        cpu_(now_, {.expert_seconds = [this](size_t rows) { return noisy_cpu_seconds(rows); }}) {
    const MissCosts times{machine.copy * kMicro, machine.cpu_seconds(1),
                          machine.cpu_seconds(MissCosts::kManyRows) / MissCosts::kManyRows, kMicro};
    const GpuTier tier{gpu_, 0, mode, {times}, kMaxRows, [this] { return now_; }};
    pool_ =
        std::make_unique<ExpertPool>(cpu_, catalog, Usage(kLayers, kExperts), ReadMethod::kDirect,
                                     RamCache::shape(catalog).max_bytes(), &tier);
    const uint64_t all = VramCache::shape(catalog, 0, gpu_.allocation_unit()).max_bytes();
    pool_->resize_vram(all * 15 / 100);
    pool_->fill_ram();
    pool_->warm_up();
    pool_->resize_vram(all * 20 / 100);
  }

  ExpertPool& pool() const { return *pool_; }

  double seconds_for(Prompt prompt) {
    const size_t rows = prompt[0].size() / kTopK;
    std::vector<float> values(rows * kHidden);
    const Rows x = Rows::dense(values.data(), rows, kHidden);
    const double start = now_;
    pool_->begin_batch(rows, kTopK);
    for (size_t layer = 0; layer < kLayers; ++layer) {
      gpu_.work(machine_.attention_seconds(layer, rows));
      gpu_.wait(gpu_.record(StreamId::kCompute));
      pool_->submit(layer, x, prompt[layer], Phase::kPrefill);
      pool_->finish(x);
    }
    gpu_.wait(gpu_.record(StreamId::kCompute));
    return now_ - start;
  }

 private:
  double noisy_cpu_seconds(size_t rows) {
    return machine_.cpu_slowdown * machine_.cpu_seconds(rows) *
           std::uniform_real_distribution(0.8, 1.2)(noise_);
  }

  Machine machine_;
  double now_ = 0;
  std::mt19937 noise_{kLayers};
  TimedDevice gpu_;
  TimedDevice cpu_;
  std::unique_ptr<ExpertPool> pool_;
};

class SharedPrompt : public testing::Test {
 protected:
  // Nothing reads the weights, so all experts share theirs.
  SharedPrompt() {
    constexpr size_t kBytes = kWidth * kHidden * sizeof(float);
    const auto matrix = [&](size_t index, size_t rows, size_t cols) {
      return StoredMatrix{{Encoding::kF32, rows, cols}, {&file, index * kBytes, kBytes}};
    };
    const std::vector<StoredExpert> experts(
        kExperts,
        {matrix(0, kWidth, kHidden), matrix(1, kWidth, kHidden), matrix(2, kHidden, kWidth)});
    for (size_t layer = 0; layer < kLayers; ++layer) catalog.add_layer(experts);
  }

  TempDir folder;
  File file{folder.write("experts", std::string(Mapping::kPage, '\0'))};
  ExpertCatalog catalog;
};

TEST_F(SharedPrompt, Of512TokensEndsWithinATenthOfTheBestSplit) {
  for (const double skew : {0.0, 1.0}) {
    const Prompt prompt = random_prompt(512, skew);
    // For experts of 1.8 MB, these links move 3, 6, 12, 25 and 50 GB/s.
    for (Machine machine : {Machine{600, 50, 6, 6},
                            {300, 90, 25, 6},
                            {150, 40, 3, 4},
                            {150, 50, 10, 4, 0, 1.5},
                            {70, 50, 6, 2},
                            {35, 50, 6, 1}}) {
      machine.skew = skew;
      Simulation simulation(catalog, machine, MissMode::kAuto);
      const double best = best_split(machine, prompt, simulation.pool().map());
      const double ratio = simulation.seconds_for(prompt) / best;
      EXPECT_LE(ratio, 1.1) << machine;
      EXPECT_GE(ratio, 0.97) << machine << ": the search has missed a better split";
    }
  }
}

// The two pools come to cache different experts, which is worth up to 2% either way.
TEST_F(SharedPrompt, IsNoSlowerThanCopyingAtAnyLength) {
  std::vector<Prompt> prompts;
  for (const size_t rows : {512, 16, 128, 129, 2048, 300, 4096, 1024, 4097}) {
    prompts.push_back(random_prompt(rows, 0.7));
  }
  for (const Machine& machine : {Machine{35, 50, 6, 1},
                                 {35, 50, 6, 1, 0, 5},
                                 {35, 50, 6, 1, 0, 1, false},
                                 {35, 2000, 500, 3},
                                 {150, 50, 6, 8}}) {
    Simulation shared(catalog, machine, MissMode::kAuto);
    Simulation copying(catalog, machine, MissMode::kCopy);
    for (const Prompt& prompt : prompts) {
      const double ratio = shared.seconds_for(prompt) / copying.seconds_for(prompt);
      EXPECT_LE(ratio, 1.02) << machine << ", " << prompt[0].size() / kTopK << " rows";
    }
  }
}

TEST_F(SharedPrompt, RunsEachExpertOnceThroughTheSmallestCaches) {
  const Prompt prompt = random_prompt(200, 1.5);
  size_t uses = 0;
  for (const std::vector<Route>& routes : prompt) {
    std::set<uint32_t> used;
    for (const Route& route : routes) used.insert(route.expert);
    uses += used.size();
  }
  // The CPU keeps falling behind, and the host stalls, so that copies end between any two calls.
  Simulation simulation(catalog, {150, 20, 1, 2, 0, 8, true, 1000}, MissMode::kAuto);
  ExpertPool& pool = simulation.pool();
  for (const auto& [ram_slots, vram_slots] : {std::pair{2000, 0}, {100, 300}, {10, 10}, {0, 0}}) {
    const CacheShape ram = RamCache::shape(catalog);
    const CacheShape vram = VramCache::shape(catalog, 0, Mapping::kPage);
    pool.resize_ram(ram.min_bytes() + ram_slots * ram.classes[0].slot_bytes);
    pool.resize_vram(vram.min_bytes() + vram_slots * vram.classes[0].slot_bytes);
    const ExpertStats before = pool.stats();
    simulation.seconds_for(prompt);
    EXPECT_EQ((pool.stats() - before).gpu_uses(), uses);
    EXPECT_EQ(pool.count_leaked_slots(), 0);
  }
  EXPECT_GT(pool.stats().computed_on_cpu, 0);
}

}  // namespace
}  // namespace spillway
