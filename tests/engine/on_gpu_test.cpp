// These run on the stand-in for CUDA, and as engine_gpu_test on a real GPU.

#include <gmock/gmock.h>

#include <set>

#include "checkpoint/model_key.h"
#include "engine/planning/calibration.h"
#include "engine/requests.h"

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

TEST_F(AnyGpu, DraftsGiveTheCpusAnswer) {
  options.draft = 3;
  Engine engine(checkpoint, options, {});
  AsyncScheduler scheduler(engine, {});
  const RequestPtr request = request_for(random_tokens(120, 1), 12);
  request->decide = likeliest;
  scheduler.submit(request);
  request->wait();
  EXPECT_GT(scheduler.status().drafts.drafted, 0);
  Engine cpu(checkpoint, {.threads = 1, .reference = true}, {});
  EXPECT_THAT(request->logits.back(),
              testing::Pointwise(testing::FloatNear(2e-4F), cold_logits(cpu, request->whole())));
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

// Qwen3.6 has three DeltaNet layers to each attention layer, which takes more kernels, so this
// model with one of each is the harder case.
TEST_F(AnyGpu, DecodesFromVramWithFewKernelsAndOneWait) {
  constexpr size_t kLayers = 2;
  constexpr size_t kOutsideLayers = 3;  // the embedding's upload, the last norm and the head
  Engine engine(checkpoint, options, {});
  engine.warm_up();
  const Accelerator& gpu = *engine.setup().hardware.gpu;
  std::vector<Accelerator::Activity> seen;
  expect_cpu_answer(engine, 140, 12, [&](size_t) { seen.push_back(gpu.activity()); });
  for (size_t i = 2; i < seen.size(); ++i) {
    EXPECT_LE(seen[i].kernels - seen[i - 1].kernels, 10 * kLayers + kOutsideLayers);
    EXPECT_EQ(seen[i].host_waits - seen[i - 1].host_waits, 1);
  }
  const ExpertStats stats = engine.expert_stats();
  EXPECT_EQ(stats.vram_hits, stats.gpu_uses());
}

TEST_F(AnyGpu, SharedStepsAndSavedStateGiveTheCpusAnswer) {
  options.parallel = 2;
  Engine cpu(checkpoint, {.threads = 1, .reference = true}, {});
  const Tokens prompt = random_tokens(140, 1);
  const auto expect_cpus = [&](const TestRequest& request) {
    request.wait();
    EXPECT_THAT(request.logits.back(),
                testing::Pointwise(testing::FloatNear(2e-4F), cold_logits(cpu, request.whole())));
  };
  for (const size_t reused : {0, 139}) {
    Engine engine(checkpoint, options, {});
    StateFolder state(caches.path() / "state", state_key(files_key(checkpoint), engine.setup()),
                      {});
    AsyncScheduler scheduler(engine, {.folder = &state});
    const std::vector requests = {request_for(prompt, 2), request_for(random_tokens(3, 2), 2)};
    for (const RequestPtr& request : requests) scheduler.submit(request);
    for (const RequestPtr& request : requests) expect_cpus(*request);
    EXPECT_EQ(requests[0]->cache_hit.tokens, reused);
    EXPECT_EQ(scheduler.status().leaked_bytes + scheduler.status().leaked_slots, 0);

    const uint64_t budget = scheduler.status().vram.value_or(MemoryUse()).budget - kMiB;
    scheduler.set_budgets({.vram = budget});
    EXPECT_EQ(scheduler.status().vram.value_or(MemoryUse()).budget, budget);
  }
}

}  // namespace
}  // namespace spillway
