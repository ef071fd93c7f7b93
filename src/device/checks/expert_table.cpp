#include <array>
#include <cmath>
#include <iterator>

#include "device/checks/checks.h"
#include "device/expert_table.h"

namespace spillway::checks {
namespace {

constexpr size_t kHidden = 64;
constexpr size_t kWidth = 32;
constexpr uint32_t kExperts = 5;
constexpr RouterRule kRule{3};

struct Step {
  size_t rows;
  uint32_t absent;  // the one expert that misses
};
constexpr std::array kSteps{Step{1, 1}, Step{3, 2}};

ExpertWeights make_expert(Trial& trial, Encoding encoding) {
  const Matrix gate = trial.matrix({encoding, kWidth, kHidden});
  const Matrix up = trial.matrix({encoding, kWidth, kHidden});
  return {gate, up, trial.matrix({encoding, kHidden, kWidth})};
}

void add_expert(Trial& trial, const ExpertWeights& expert, const Route& route, Rows x, Rows y) {
  const Rows result = trial.filled(1, kHidden, NAN);
  trial.device.expert_ffn(x, {{{expert, {&route, 1}, result}}});
  trial.device.combine(result, {&route, 1}, y);
}

void list_all_but(uint32_t absent, const std::vector<ExpertWeights>& experts, ExpertTable& table) {
  std::vector<ExpertTable::Entry> entries(kExperts);
  for (uint32_t i = 0; i < kExperts; ++i) entries[i] = {i, i == absent ? nullptr : &experts[i]};
  table.update(entries);
}

}  // namespace

Results try_expert_table(Trial& trial, ExpertTable* table) {
  std::vector<ExpertWeights> experts;
  experts.reserve(kExperts);
  while (experts.size() < kExperts) experts.push_back(make_expert(trial, Encoding::kQ4_0));
  const ExpertWeights shared = make_expert(trial, Encoding::kQ8_0);

  Results results;
  for (const auto [rows, absent] : kSteps) {
    const Rows x = trial.exact(rows, kHidden, 0x1p-10F);
    const Rows logits = trial.uniform(rows, kExperts);
    const Rows y = trial.filled(rows, kHidden, table ? NAN : 0);
    std::vector<Route> routes(rows * kRule.top_k);
    if (table) {
      list_all_but(absent, experts, *table);
      table->run(0, {.x = x, .logits = logits, .rule = kRule, .shared = &shared, .y = y}, kWidth,
                 true);
      table->await_routes(0, routes);
      trial.device.upload(std::as_bytes(std::span(table->sent_x().data, rows * kHidden)), x.data);
    } else {
      trial.device.route(logits, kRule, routes);
      for (uint32_t row = 0; row < rows; ++row) add_expert(trial, shared, {0, row, 1}, x, y);
    }
    for (const Route& route : routes) {
      if (route.expert >= kExperts) throw Error("a route names no expert");
      if (!table || route.expert == absent) add_expert(trial, experts[route.expert], route, x, y);
    }
    std::ranges::copy(trial.fetch(y), std::back_inserter(results));
  }
  return results;
}

std::unique_ptr<ExpertTable> make_trial_table(Accelerator& device) {
  return device.make_expert_table(1, kExperts, kHidden);
}

}  // namespace spillway::checks
