#include "experts/miss_splitter.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <random>
#include <vector>

namespace spillway {
namespace {

using Path = MissSplitter::Path;
using Miss = MissSplitter::Miss;

constexpr double kMicro = 1e-6;
constexpr double kRowsPerExpert = 200;
constexpr size_t kLayers = 2000;
// Five tokens of 40 layers.
constexpr size_t kLayersToSettle = 200;

struct Machine {
  double copy;
  double cpu;
  double miss_rate;  // of a layer's eight experts
  double disk = 0;
  double on_disk = 0;  // the share of the misses

  friend std::ostream& operator<<(std::ostream& out, const Machine& machine) {
    return out << "copy " << machine.copy << ", CPU " << machine.cpu << ", misses "
               << machine.miss_rate << ", on disk " << machine.on_disk;
  }
};

// Three lanes under a virtual clock, each up to 15% off its rate at any time.
class Simulation {
 public:
  using Choose = std::function<void(std::span<Miss>, size_t backlog)>;

  explicit Simulation(MissSplitter* splitter = nullptr) : splitter_(splitter) {}

  // The mean time from a layer's routing to its last result.
  double run(const Machine& machine, size_t layers, const Choose& choose) {
    double total = 0;
    for (size_t layer = 0; layer < layers; ++layer) {
      now_ += 80 * kMicro;  // attention
      std::erase_if(copies_, [&](double end) { return end <= now_; });
      std::vector<Miss> misses(std::binomial_distribution<size_t>(8, machine.miss_rate)(routing_));
      for (Miss& miss : misses)
        miss.on_disk = std::bernoulli_distribution(machine.on_disk)(routing_);
      std::ranges::sort(misses, {}, &Miss::on_disk);
      choose(misses, copies_.size());
      const double end = serve(machine, misses);
      total += end - std::exchange(now_, end);
    }
    return total / static_cast<double>(layers);
  }

  size_t copies_made = 0;

 private:
  double about(double seconds) {
    return seconds * std::uniform_real_distribution(0.85, 1.15)(noise_);
  }

  double serve(const Machine& machine, std::span<const Miss> misses) {
    double end = now_;
    double arrival = now_;
    double cpu_free = now_ + 20 * kMicro;
    for (const Miss& miss : misses) {
      if (miss.on_disk) arrival += about(machine.disk);
      if (miss.path != Path::kCpu) {
        const double seconds = about(machine.copy);
        if (splitter_ && copies_.empty()) splitter_->observe_copy(seconds);
        copies_.push_back(std::max(arrival, copies_.empty() ? 0 : copies_.back()) + seconds);
        ++copies_made;
      }
      if (miss.path != Path::kCopy) {
        const double seconds = about(machine.cpu);
        if (splitter_) splitter_->observe_cpu({.experts = 1}, seconds);
        cpu_free = std::max(cpu_free, arrival) + seconds;
      }
      end = std::max(end, miss.path == Path::kCopy ? copies_.back() : cpu_free);
    }
    const size_t reads = std::ranges::count(misses, true, &Miss::on_disk);
    if (splitter_ && reads > 0) splitter_->observe_disk(reads, arrival - now_);
    return end;
  }

  MissSplitter* splitter_;
  double now_ = 0;
  std::deque<double> copies_;  // when each that is under way ends
  std::mt19937 routing_{kLayers};
  std::mt19937 noise_{kLayersToSettle};
};

// Over every share in steps of 2%, rounded in each layer or with the remainder carried.
double best_fixed_split(const Machine& machine) {
  double best = INFINITY;
  for (int percent = 0; percent <= 100; percent += 2) {
    for (const bool carry : {false, true}) {
      double owed = 0;
      const auto fixed = [&](std::span<Miss> misses, size_t /*backlog*/) {
        owed = (carry ? owed : 0.5) + percent / 100.0 * static_cast<double>(misses.size());
        for (Miss& miss : misses) {
          miss.path = owed >= 1 ? Path::kCopy : Path::kCpu;
          owed -= miss.path == Path::kCopy ? 1 : 0;
        }
      };
      Simulation simulation;
      simulation.run(machine, kLayersToSettle, fixed);
      best = std::min(best, simulation.run(machine, kLayers, fixed));
    }
  }
  return best;
}

Simulation::Choose by(MissSplitter& splitter) {
  return [&](std::span<Miss> misses, size_t backlog) { splitter.split(misses, {backlog}); };
}

std::vector<Machine> machines() {
  std::vector<Machine> all;
  for (const double copy : {10, 35, 70, 140, 600, 2000}) {
    for (const double misses : {0.1, 0.3, 0.9}) all.push_back({copy * kMicro, 70 * kMicro, misses});
    all.push_back({copy * kMicro, 70 * kMicro, 0.5, 300 * kMicro, 0.3});
  }
  return all;
}

TEST(MissSplitter, SettlesNearTheBestFixedSplitFromWrongTimes) {
  for (const Machine& machine : machines()) {
    const double best = best_fixed_split(machine);
    for (const double error : {1.0, 4.0, 0.25}) {
      MissSplitter splitter({machine.copy * error, machine.cpu / error, 0, 300 * kMicro * error},
                            MissMode::kAuto, kRowsPerExpert);
      Simulation simulation(&splitter);
      simulation.run(machine, kLayersToSettle, by(splitter));
      EXPECT_LE(simulation.run(machine, kLayers, by(splitter)), 1.1 * best)
          << machine << ", starting " << error << " times off";
    }
  }
}

TEST(MissSplitter, FollowsRatesThatChangeInMidRun) {
  MissSplitter splitter({35 * kMicro, 70 * kMicro, 0, 300 * kMicro}, MissMode::kAuto,
                        kRowsPerExpert);
  Simulation simulation(&splitter);
  // The link slows and recovers, and then the CPU does: each lane is left idle for a while.
  for (const auto& [copy, cpu] : {std::pair{35, 70}, {600, 70}, {35, 70}, {35, 900}, {35, 30}}) {
    const Machine machine{copy * kMicro, cpu * kMicro, 0.5};
    simulation.run(machine, 3 * kLayersToSettle, by(splitter));
    EXPECT_LE(simulation.run(machine, kLayers, by(splitter)), 1.1 * best_fixed_split(machine))
        << machine;
  }
}

TEST(MissSplitter, KeepsTheCacheFreshOverASlowLink) {
  const Machine machine{630 * kMicro, 70 * kMicro, 0.2};
  MissSplitter splitter({machine.copy, machine.cpu}, MissMode::kAuto, kRowsPerExpert);
  Simulation simulation(&splitter);
  simulation.run(machine, kLayers, by(splitter));
  const double fair_share = 0.1 * 8 * machine.miss_rate * kLayers;
  EXPECT_NEAR(simulation.copies_made, fair_share, 0.2 * fair_share);
}

TEST(MissSplitter, SendsExpertsWithManyRowsToTheGpu) {
  MissSplitter splitter({100 * kMicro, 50 * kMicro, 10 * kMicro}, MissMode::kAuto, kRowsPerExpert);
  std::vector<Miss> misses = {{40}, {30}, {2}, {1}, {1}};
  splitter.split(misses, {});
  for (const Miss& miss : misses) EXPECT_EQ(miss.path == Path::kCopy, miss.rows >= 30);
}

TEST(MissSplitter, CountsTheRowsThatCrossTheLink) {
  MissSplitter splitter({100 * kMicro, 20 * kMicro, 2 * kMicro}, MissMode::kAuto, 10);
  const auto on_cpu = [&](size_t rows, size_t to_retrieve, size_t to_return) {
    std::vector<Miss> misses(4, {rows});
    splitter.split(
        misses, {.streaming = true, .rows_to_retrieve = to_retrieve, .rows_to_return = to_return});
    return std::ranges::count(misses, Path::kCpu, &Miss::path);
  };
  EXPECT_EQ(on_cpu(2, 0, 100), 3);
  EXPECT_EQ(on_cpu(2, 100, 100), 0);  // the input takes longer than all the copies
  EXPECT_EQ(on_cpu(12, 0, 100), 0);   // an expert's results are larger than it is
  EXPECT_EQ(on_cpu(12, 0, 12), 3);    // but not once they are added up
}

TEST(MissSplitter, LearnsTheTimesOfOneRowAndOfManyApart) {
  MissSplitter splitter({100 * kMicro, 50 * kMicro, 10 * kMicro}, MissMode::kAuto, kRowsPerExpert);
  MissSplitter::CpuWork one;
  MissSplitter::CpuWork many;
  one.add_expert(1);
  many.add_expert(40);
  for (int i = 0; i < 100; ++i) splitter.observe_cpu(many, 900 * kMicro);
  EXPECT_NEAR(splitter.cpu_seconds(many), 900 * kMicro, kMicro);
  EXPECT_DOUBLE_EQ(splitter.cpu_seconds(one), 50 * kMicro);
}

}  // namespace
}  // namespace spillway
