#include "device/agreement.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <vector>

#include "device/checks/checks.h"
#include "device/expert_table.h"

namespace spillway {
namespace {

using namespace checks;

// No single result may be off by more than this many tolerances.
constexpr double kOutlier = 10;

// Simple operations come first, since a device may build the others from them.
std::vector<Check> all_checks() {
  std::vector<Check> all;
  for (const auto some :
       {row_checks, sequence_checks, gated_delta_checks, sparse_attention_checks, matrix_checks}) {
    std::ranges::move(some(), std::back_inserter(all));
  }
  return all;
}

std::optional<std::string> compare(const Results& actual, const Results& wanted, double tolerance) {
  double squares = 0;
  double error_squares = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    squares += std::pow(wanted[i], 2);
    error_squares += std::pow(actual[i] - wanted[i], 2);
  }
  if (!std::isfinite(error_squares)) return "a result is not finite";
  const double error = std::sqrt(error_squares / squares);
  if (error > tolerance) return fmt::format("results are off by {:.2g}%", 100 * error);
  const double rms = std::sqrt(squares / static_cast<double>(wanted.size()));
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::abs(actual[i] - wanted[i]) > kOutlier * tolerance * (rms + std::abs(wanted[i]))) {
      return fmt::format("a result is {} and should be {}", actual[i], wanted[i]);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_disagreement(Device& device, Device& trusted) {
  const std::unique_ptr<Buffer> memory = device.allocate(kMemoryBytes);
  const std::unique_ptr<Buffer> trusted_memory = trusted.allocate(kMemoryBytes);
  for (const Check& check : all_checks()) {
    Trial actual(device, *memory);
    Trial wanted(trusted, *trusted_memory);
    if (const auto fault = compare(check.run(actual), check.run(wanted), check.tolerance)) {
      return fmt::format("{}: {}", check.name, *fault);
    }
  }
  return std::nullopt;
}

std::optional<std::string> find_table_disagreement(Accelerator& device) {
  constexpr size_t kBytes = 256 * kKiB;
  const std::unique_ptr<Buffer> memory = device.allocate(kBytes);
  const std::unique_ptr<ExpertTable> table = make_trial_table(device);
  if (!table) return std::nullopt;
  Trial plain(device, *memory);
  const Results wanted = try_expert_table(plain, nullptr);
  try {
    Trial listed(device, *memory);
    return compare(try_expert_table(listed, table.get()), wanted, kF16Tolerance);
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace spillway
