#include <cmath>
#include <utility>

#include "device/checks/checks.h"

namespace spillway::checks {
namespace {

Results try_rms_norm(Trial& trial, size_t width) {
  const Rows x = trial.uniform(13, width);
  const Rows weight = trial.uniform(1, width);
  in_steps(x.count, [&](size_t first, size_t count) {
    trial.device.rms_norm(x.slice(first, count), weight.data, 0.1F, x.slice(first, count));
  });
  trial.device.rms_norm(x.slice(1, 2), nullptr, 0.1F, x.slice(1, 2));
  return trial.fetch(x);
}

Results try_add_and_norm(Trial& trial) {
  const Rows both = trial.uniform(6, 2048);
  const Rows y = trial.uniform(3, both.width);
  trial.device.add_and_norm(both.slice(0, 3), y, 0.3F, {trial.uniform(1, y.width).data, 0.1F},
                            both.slice(3, 3));
  return trial.fetch(both);
}

Results try_download_top_k(Trial& trial) {
  constexpr size_t kKept = 5;
  Results values(2000);
  trial.device.download_top_k(trial.uniform(1, values.size()).data, kKept, values, [] {});
  Results sorted = values;
  std::ranges::sort(sorted, std::greater());
  std::ranges::replace_if(values, [&](float value) { return value < sorted[kKept - 1]; }, 0);
  return values;
}

Results try_layer_norm(Trial& trial) {
  const Rows x = trial.uniform(9, 128, -1, 3);
  const float* weight = trial.uniform(1, x.width).data;
  trial.device.layer_norm(x, weight, trial.uniform(1, x.width).data, 0.1F);
  return trial.fetch(x);
}

Results try_copy_rows(Trial& trial) {
  const Rows x = trial.uniform(9, 576);
  trial.device.copy_rows(trial.uniform(x.count, 64), x.columns(512, 64));
  return trial.fetch(x);
}

Results try_clamp(Trial& trial) {
  const Rows x = trial.uniform(9, 512);
  trial.device.clamp(x, -1, 1.5F);
  return trial.fetch(x);
}

Results try_hadamard(Trial& trial) {
  const Rows x = trial.uniform(9, 128);
  trial.device.hadamard(x);
  return trial.fetch(x);
}

Results try_round(Trial& trial) {
  const Rows x = trial.uniform(9, 256);
  trial.device.round(x.columns(0, 128), Rounding::fp8(64));
  trial.device.round(x.columns(128, 64), Rounding::fp4(32));
  trial.device.round(x.columns(192, 64), Rounding::bf16());
  return trial.fetch(x);
}

Results try_add(Trial& trial) {
  const Rows x = trial.uniform(9, 2048);
  const Rows y = trial.uniform(x.count, x.width);
  trial.device.add(x, y, 0.3F);
  trial.device.add(x.slice(0, 1), {y.data, 1, y.width, 0}, 1);
  return trial.fetch(x);
}

Results try_gate(Trial& trial) {
  const Rows x = trial.uniform(9, 512);
  trial.device.gate(x, trial.uniform(x.count, x.width), Activation::kSilu);
  trial.device.gate(x.slice(0, 1), trial.uniform(1, 1), Activation::kSigmoid);
  return trial.fetch(x);
}

Results try_rope(Trial& trial) {
  const Rows x = trial.uniform(9, 512);
  const float* frequencies = trial.uniform(1, 32, 0, 1).data;
  trial.device.rope(x, {frequencies, 32, 256, Rope::Pairing::kHalves, 1.1F},
                    one_sequence(x.count, 200'000));
  trial.device.rope(x.slice(0, 1), {frequencies, 32, 128, Rope::Pairing::kAdjacent},
                    one_sequence(1, 3));
  trial.device.rope(x,
                    {.frequencies = frequencies,
                     .pairs = 32,
                     .head_size = 512,
                     .first = 448,
                     .step = 4,
                     .backwards = true},
                    one_sequence(x.count, 900));
  trial.device.rope(x, {frequencies, 32, 64}, std::array<SequenceRows, 2>{{{1, 3, 70}, {5, 4, 0}}});
  return trial.fetch(x);
}

Results try_route(Trial& trial) {
  Results results;
  const float* bias = trial.uniform(1, 256).data;
  using enum RouterRule::Score;
  for (const auto& [rows, rule] : {std::pair<size_t, RouterRule>{1, {8}},
                                   {9, {8, false}},
                                   {2, {8, true, kSigmoid, 2.5F, bias}},
                                   {2, {6, true, kSqrtSoftplus, 1.5F, nullptr, true}}}) {
    const Rows logits = trial.uniform(rows, 256);
    std::vector<Route> routes(rows * rule.top_k);
    for (uint32_t i = 0; i < routes.size(); ++i) routes[i].expert = 3 * i;
    trial.device.route(logits, rule, routes);
    // Scaled to the size of a weight, so that an error in any of the three shows.
    for (const Route& route : routes) {
      results.insert(results.end(), {static_cast<float>(route.expert) / 4096,
                                     static_cast<float>(route.row) / 128, route.weight});
    }
  }
  return results;
}

Results try_combine(Trial& trial) {
  const Rows sums = trial.uniform(30, 640);
  const Rows results = trial.uniform(100, sums.width);
  trial.device.combine(results, trial.routes(results.count, sums.count), sums);
  trial.device.combine(results.slice(0, 8), trial.routes(8, 1), sums);
  return trial.fetch(sums);
}

Results try_weigh_streams(Trial& trial) {
  const Rows weights = trial.uniform(40, kStreamWeights);
  const StreamRule rule{trial.uniform(1, 3).data, trial.uniform(1, kStreamWeights).data, 1e-3F, 20};
  trial.device.weigh_streams(weights.slice(1, weights.count - 1), rule);
  trial.device.weigh_streams(weights.slice(0, 1).columns(0, kResidualStreams), rule);
  return trial.fetch(weights);
}

Results try_merge_streams(Trial& trial) {
  const Rows out = trial.filled(5, 640, NAN);
  const Rows streams = trial.uniform(out.count, kResidualStreams * out.width);
  trial.device.merge_streams(streams, trial.uniform(out.count, kStreamWeights), out);
  return trial.fetch(out);
}

Results try_spread_streams(Trial& trial) {
  const Rows y = trial.uniform(5, 640);
  const Rows streams = trial.uniform(y.count, kResidualStreams * y.width);
  trial.device.spread_streams(y, trial.uniform(y.count, kStreamWeights), streams);
  return trial.fetch(streams);
}

}  // namespace

std::vector<Check> row_checks() {
  std::vector<Check> checks = {
      {"add", kF32Tolerance, try_add},
      {"gate", kF32Tolerance, try_gate},
      {"copy_rows", kF32Tolerance, try_copy_rows},
      {"clamp", kF32Tolerance, try_clamp},
      {"layer_norm", kF32Tolerance, try_layer_norm},
      {"rope", kF32Tolerance, try_rope},
      {"hadamard", kF32Tolerance, try_hadamard},
      {"round", kF32Tolerance, try_round},
      {"route", kF32Tolerance, try_route},
      {"combine", kF32Tolerance, try_combine},
      {"weigh_streams", kF32Tolerance, try_weigh_streams},
      {"merge_streams", kF32Tolerance, try_merge_streams},
      {"spread_streams", kF32Tolerance, try_spread_streams},
  };
  for (const size_t width : {128, 2048, 5120}) {
    checks.push_back({fmt::format("rms_norm of width {}", width), kF32Tolerance,
                      [=](Trial& trial) { return try_rms_norm(trial, width); }});
  }
  checks.push_back({"add_and_norm", kF32Tolerance, try_add_and_norm});
  checks.push_back({"download_top_k", kF32Tolerance, try_download_top_k});
  return checks;
}

}  // namespace spillway::checks
