#include "device/expert_table.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "device/agreement.h"
#include "device/checks/trial.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/open.h"

// These run on the stand-in and on a real GPU. The CPU's plain operations give the right answers.
namespace spillway {
namespace {

struct Case {
  std::vector<MatrixFormat> experts;  // of the gates
  size_t rows;
  RouterRule rule;
  size_t shared_width = 0;
  std::function<uint32_t(size_t route)> name;
  std::function<bool(uint32_t expert)> is_absent = [](uint32_t) { return false; };
};

// The same numbers on any device.
struct Operands {
  Operands(Device& device, const Case& test)
      : memory(device.allocate(checks::kMemoryBytes)), trial(device, *memory) {
    const size_t hidden = test.experts.front().cols;
    for (const MatrixFormat& format : test.experts) experts.push_back(make_expert(format));
    layer = {.x = trial.uniform(test.rows, hidden, -0.02F, 0.02F),
             .logits = trial.uniform(test.rows, experts.size()),
             .rule = test.rule,
             .y = trial.filled(test.rows, hidden, NAN)};
    if (test.shared_width > 0) {
      shared = make_expert({Encoding::kF16, test.shared_width, hidden});
      layer.shared = &shared;
      layer.shared_logits = trial.uniform(test.rows, 1).data;
    }
    for (size_t i = 0; test.name && i < test.rows * test.rule.top_k; ++i) {
      named.push_back({test.name(i), static_cast<uint32_t>(i / test.rule.top_k), 0});
    }
    layer.named = named;
  }

  ExpertWeights make_expert(MatrixFormat format) {
    const Matrix gate = trial.matrix(format);
    const Matrix up = trial.matrix(format);
    std::swap(format.rows, format.cols);
    return {gate, up, format.rows == format.cols ? gate : trial.matrix(format), 1.5F};
  }

  std::unique_ptr<Buffer> memory;
  checks::Trial trial;
  std::vector<ExpertWeights> experts;
  ExpertWeights shared;
  std::vector<Route> named;
  ExpertLayer layer;
};

std::vector<Route> run_on_cpu(const Case& test, Operands& operands) {
  Device& cpu = operands.trial.device;
  const ExpertLayer& layer = operands.layer;
  std::vector<Route> routes = operands.named;
  routes.resize(test.rows * test.rule.top_k);
  cpu.route(layer.logits, test.rule, routes);
  for (size_t i = 0; i < operands.named.size(); ++i) routes[i].expert = operands.named[i].expert;

  cpu.zero(layer.y.data, layer.y.count * layer.y.width * sizeof(float));
  const Rows result = operands.trial.filled(1, layer.y.width, NAN);
  const auto add = [&](const ExpertWeights& expert, const Route& route) {
    cpu.expert_ffn(layer.x, {{{expert, {&route, 1}, result}}});
    cpu.combine(result, {&route, 1}, layer.y);
  };
  for (const Route& route : routes) {
    if (!test.is_absent(route.expert)) add(operands.experts[route.expert], route);
  }
  for (uint32_t row = 0; layer.shared && row < test.rows; ++row) {
    add(*layer.shared, {0, row, 1 / (1 + std::exp(-layer.shared_logits[row]))});
  }
  return routes;
}

void expect_cpus_results(const Case& test) {
  cpu::CpuDevice cpu(1, true);
  Operands on_cpu(cpu, test);
  const std::vector<Route> wanted_routes = run_on_cpu(test, on_cpu);

  const std::unique_ptr<Accelerator> gpu = cuda::open(false);
  Operands on_gpu(*gpu, test);
  const auto count = static_cast<uint32_t>(test.experts.size());
  const auto table = gpu->make_expert_table(2, count, on_gpu.layer.x.width);
  ASSERT_TRUE(table);
  std::vector<ExpertTable::Entry> entries(count);
  for (uint32_t i = 0; i < count; ++i) entries[i] = {count + i, &on_gpu.experts[i]};
  table->update(entries);
  std::erase_if(entries, [&](const auto& entry) { return !test.is_absent(entry.index - count); });
  for (ExpertTable::Entry& entry : entries) entry.weights = nullptr;
  table->update(entries);

  table->run(1, on_gpu.layer, test.experts.front().rows, true);
  std::vector<Route> routes(wanted_routes.size());
  table->await_routes(1, routes);
  for (size_t i = 0; i < routes.size(); ++i) {
    ASSERT_EQ(routes[i].expert, wanted_routes[i].expert) << "route " << i;
    ASSERT_EQ(routes[i].row, wanted_routes[i].row);
    ASSERT_NEAR(routes[i].weight, wanted_routes[i].weight, 1e-5);
  }
  const std::vector<float> x = on_cpu.trial.fetch(on_cpu.layer.x);
  EXPECT_TRUE(std::ranges::equal(std::span(table->sent_x().data, x.size()), x));

  const std::vector<float> wanted = on_cpu.trial.fetch(on_cpu.layer.y);
  const std::vector<float> actual = on_gpu.trial.fetch(on_gpu.layer.y);
  const float size = std::ranges::max(wanted);
  for (size_t i = 0; i < wanted.size(); ++i) ASSERT_NEAR(actual[i], wanted[i], 1e-4 * size) << i;
}

std::vector<MatrixFormat> alike(size_t count, size_t width, size_t hidden) {
  return {count, {Encoding::kF16, width, hidden}};
}

TEST(ExpertTable, PassesItsTrial) {
  EXPECT_EQ(find_table_disagreement(*cuda::open(false)), std::nullopt);
}

TEST(ExpertTable, RunsExpertsOfEveryEncodingSideBySide) {
  const std::vector<MatrixFormat> formats = every_format(256, 256);
  for (size_t first = 0; first < formats.size(); first += 4) {
    SCOPED_TRACE(info(formats[first].encoding).name);
    const auto some =
        std::span(formats).subspan(first, std::min<size_t>(4, formats.size() - first));
    expect_cpus_results({{some.begin(), some.end()}, 1, {some.size()}});
  }
}

TEST(ExpertTable, LeavesOutWhatItLacks) {
  expect_cpus_results({.experts = alike(40, 7, 70),
                       .rows = 5,
                       .rule = {6},
                       .shared_width = 50,
                       .is_absent = [](uint32_t expert) { return expert % 3 == 0; }});
}

TEST(ExpertTable, TakesItsLargestBatch) {
  expect_cpus_results({alike(300, 4, 12),
                       ExpertTable::kMaxRows,
                       {ExpertTable::kMaxTopK, false, RouterRule::Score::kSigmoid, 2.5F},
                       4});
}

TEST(ExpertTable, TakesRowsThatAreLongerThanSharedMemory) {
  expect_cpus_results({alike(3, 4, 9000), 1, {2}});
}

TEST(ExpertTable, FollowsNamedExperts) {
  for (const bool preset : {false, true}) {
    expect_cpus_results(
        {.experts = alike(9, 16, 32),
         .rows = 3,
         .rule = {.top_k = 2, .score = RouterRule::Score::kSqrtSoftplus, .preset = preset},
         .name = [](size_t route) -> uint32_t { return route * 4 % 9; }});
  }
}

}  // namespace
}  // namespace spillway
