// These run on the stand-in for CUDA, and as engine_gpu_test on a real card.

#include <set>

#include "engine/calibration.h"
#include "engine/tiny_runs.h"

namespace spillway {
namespace {

class AnyGpu : public OnGpu {
 protected:
  void SetUp() override {
    try {
      cuda::open(false);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

TEST_F(AnyGpu, PassesItsFirstCheck) {
  options.device = DeviceChoice::kAuto;
  options.reference = false;
  const Hardware hardware(options);
  EXPECT_TRUE(hardware.gpu) << hardware.why_no_gpu;
}

TEST_F(AnyGpu, EveryBudgetGivesTheCpusAnswer) {
  const uint64_t least = least_vram();
  std::set<size_t> cpu_layers;
  for (uint64_t more = 0; more <= 48 * kMiB; more += std::max(more / 2, 2 * kMiB)) {
    options.vram = least + more;
    Engine engine(checkpoint, options, {});
    SCOPED_TRACE(engine.setup().describe_devices());
    expect_cpu_answer(engine, 140, 3);
    cpu_layers.insert(engine.setup().cpu_layers);
  }
  EXPECT_EQ(cpu_layers, (std::set<size_t>{0, 1, 2}));
}

TEST_F(AnyGpu, EveryWayWithMissesGivesTheCpusAnswer) {
  options.vram = least_vram() + 20 * kMiB;
  for (const MissMode mode : {MissMode::kCopy, MissMode::kCpu, MissMode::kAuto}) {
    options.misses = mode;
    Engine engine(checkpoint, options, {});
    expect_cpu_answer(engine, 20, 12);
    const ExpertStats stats = engine.expert_stats();
    EXPECT_GT(stats.copied + stats.computed_on_cpu, 0);
    EXPECT_TRUE(mode != MissMode::kCopy || stats.computed_on_cpu == 0);
    EXPECT_TRUE(mode != MissMode::kCpu || stats.bytes_copied == 0);
  }
}

}  // namespace
}  // namespace spillway
