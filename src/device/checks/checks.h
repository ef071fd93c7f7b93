#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device/accelerator.h"
#include "device/checks/trial.h"

// What find_disagreement() runs. Between them, the checks reach every kernel.
namespace spillway::checks {

// Bounds on the RMS of the differences, as a share of the results'. Each is several times what
// rounding gives.
inline constexpr double kF32Tolerance = 1e-5;
inline constexpr double kF16Tolerance = 3e-3;
inline constexpr double kLinearTolerance = 5e-3;  // weights may be rounded to BF16
inline constexpr double kExpertTolerance = 3e-2;  // and activations to 8 bits

using Results = std::vector<float>;

struct Check {
  std::string name;
  double tolerance;
  std::function<Results(Trial&)> run;
};

std::vector<Check> row_checks();
std::vector<Check> sequence_checks();
std::vector<Check> gated_delta_checks();
std::vector<Check> sparse_attention_checks();
std::vector<Check> matrix_checks();

// Decode steps with misses, through a table that make_trial_table() made or, with none, through the
// device's plain operations.
Results try_expert_table(Trial& trial, ExpertTable* table);
std::unique_ptr<ExpertTable> make_trial_table(Accelerator& device);

}  // namespace spillway::checks
