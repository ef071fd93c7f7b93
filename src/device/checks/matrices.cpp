#include <cmath>

#include "device/checks/checks.h"

namespace spillway::checks {
namespace {

Results try_linear(Trial& trial, const MatrixFormat& format, size_t rows) {
  const Matrix weights = trial.matrix(format);
  const Rows out = trial.filled(rows, format.rows, NAN);
  trial.device.linear(trial.exact(rows, format.cols, 0x1p-7F), {{{&weights, out}}});
  return trial.fetch(out);
}

Results try_grouped_linear(Trial& trial, const MatrixFormat& format, size_t rows) {
  constexpr size_t kGroups = 4;
  const Matrix weights = trial.matrix(format);
  const Rows out = trial.filled(rows, format.rows, NAN);
  trial.device.grouped_linear(trial.exact(rows, kGroups * format.cols, 0x1p-7F), weights, kGroups,
                              out);
  return trial.fetch(out);
}

// Two experts, made of the same square matrices. The second has one row.
Results try_expert_ffn(Trial& trial, const MatrixFormat& format, size_t rows) {
  constexpr float kLimit = 2;
  const Matrix one = trial.matrix(format);
  const Matrix other = trial.matrix(format);
  // Small enough for the gates to fall where silu bends.
  const Rows x = trial.exact(5, format.cols, 0x1p-12F);
  const std::vector<Route> routes = trial.routes(rows + 1, x.count);
  const Rows out = trial.filled(routes.size(), format.rows, NAN);
  trial.device.expert_ffn(
      x, {{{{one, other, one, kLimit}, std::span(routes).first(rows), out.slice(0, rows)},
           {{other, one, other, kLimit}, std::span(routes).last(1), out.slice(rows, 1)}}});
  return trial.fetch(out);
}

}  // namespace

std::vector<Check> matrix_checks() {
  std::vector<Check> checks;
  const auto add_formats = [&](const char* operation, double tolerance, auto run,
                               const std::vector<MatrixFormat>& formats, size_t rows) {
    for (const MatrixFormat& format : formats) {
      checks.push_back(
          {fmt::format("{} in {}, batch of {}", operation, info(format.encoding).name, rows),
           tolerance, [=](Trial& trial) { return run(trial, format, rows); }});
    }
  };
  for (const size_t rows : {1, 3, 20}) {
    add_formats("linear", kLinearTolerance, try_linear, every_format(40, 512), rows);
  }
  add_formats("linear", kLinearTolerance, try_linear, {{Encoding::kF32, 40, 192}}, 130);
  for (const size_t rows : {1, 20}) {
    add_formats("grouped_linear", kLinearTolerance, try_grouped_linear,
                {{Encoding::kQ8_0, 96, 192}}, rows);
  }
  // The kinds of scales have been tried, so one of each encoding will do.
  std::vector<MatrixFormat> squares = every_format(256, 256);
  squares.erase(std::ranges::unique(squares, {}, &MatrixFormat::encoding).begin(), squares.end());
  for (const size_t rows : {1, 10}) {
    add_formats("expert_ffn", kExpertTolerance, try_expert_ffn, squares, rows);
  }
  return checks;
}

}  // namespace spillway::checks
