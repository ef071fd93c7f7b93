#include <cmath>

#include "device/checks/checks.h"

namespace spillway::checks {
namespace {

// Decode steps of two sequences, in which value heads share a key head.
Results try_gated_delta(Trial& trial, size_t head_size) {
  constexpr size_t kSteps = 3;
  constexpr size_t kTaps = 4;
  const DeltaRuleShape shape{1, 2, head_size, head_size};
  const Rows out = trial.filled(2 * kSteps, shape.value_width(), NAN);
  const Rows qkv = trial.uniform(out.count, 2 * shape.key_width() + shape.value_width());
  const GatedDelta layer{{trial.uniform(kTaps, qkv.width).data, kTaps},
                         shape,
                         {qkv, trial.uniform(out.count, 2), trial.uniform(out.count, 2),
                          trial.uniform(1, 2, -0.1F, 0).data, trial.uniform(1, 2).data},
                         kTaps * qkv.width,
                         {trial.uniform(1, head_size).data, 1e-3F},
                         trial.uniform(out.count, out.width)};
  const size_t floats =
      layer.rule_state_at + trial.device.delta_rule_state_bytes(shape) / sizeof(float);
  const Rows states = trial.filled(2, floats, 0);
  for (size_t step = 0; step < kSteps; ++step) {
    trial.device.gated_delta(layer,
                             {{{.first_row = 2 * step, .count = 1, .state = states.row(0)},
                               {.first_row = 2 * step + 1, .count = 1, .state = states.row(1)}}},
                             out);
  }
  return trial.fetch(out);
}

}  // namespace

std::vector<Check> gated_delta_checks() {
  std::vector<Check> checks;
  for (const size_t size : {32, 128}) {
    checks.push_back({fmt::format("gated_delta with heads of {}", size), kF32Tolerance,
                      [=](Trial& trial) { return try_gated_delta(trial, size); }});
  }
  return checks;
}

}  // namespace spillway::checks
