#include "device/agreement.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "formats/random_matrix.h"

namespace spillway {
namespace {

constexpr size_t kMemoryBytes = 4 * kMiB;

// Bounds on the RMS of the differences, as a share of the results'. Each is several times what
// rounding gives.
constexpr double kF32Tolerance = 1e-5;
constexpr double kF16Tolerance = 3e-3;
constexpr double kLinearTolerance = 5e-3;  // weights may be rounded to BF16
constexpr double kExpertTolerance = 3e-2;  // and activations to 8 bits
// No single result may be off by more than this many tolerances.
constexpr double kOutlier = 10;

// One check on one device. The same calls give the same data on each.
class Trial {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): both devices must get the same numbers
  Trial(Device& on, const Buffer& memory) : device(on), memory_(memory.data()) {}

  template <typename T>
  T* place(const std::vector<T>& values) {
    uint8_t* at = memory_ + used_;
    used_ = round_up(used_ + values.size() * sizeof(T) + kMatrixSlack, 256);
    require(used_ <= kMemoryBytes, "find_disagreement: a check needs too much memory");
    if (!values.empty()) device.upload(std::as_bytes(std::span(values)), at);
    return reinterpret_cast<T*>(at);
  }

  Rows filled(size_t count, size_t width, float value) {
    return Rows::dense(place(std::vector(count * width, value)), count, width);
  }

  Rows uniform(size_t count, size_t width, float low = -2, float high = 2) {
    std::vector<float> values(count * width);
    std::uniform_real_distribution<float> distribution(low, high);
    std::ranges::generate(values, [&] { return distribution(random_); });
    return Rows::dense(place(values), count, width);
  }

  // Whole multiples of `unit` that reach 127 in every 32, which no device has to round.
  Rows exact(size_t count, size_t width, float unit) {
    std::vector<float> values(count * width);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = unit * (i % 32 == 0 ? 127 : static_cast<float>(random_() % 255) - 127);
    }
    return Rows::dense(place(values), count, width);
  }

  Matrix matrix(const MatrixFormat& format) {
    const RandomMatrix parts = random_matrix(format, random_);
    return {format, place(parts.codes), place(parts.scales), place(parts.global_scale)};
  }

  std::vector<Route> routes(size_t count, size_t rows) {
    std::vector<Route> all(count);
    std::uniform_real_distribution<float> weight;
    for (Route& route : all) route = {0, static_cast<uint32_t>(random_() % rows), weight(random_)};
    return all;
  }

  // Of dense rows.
  std::vector<float> fetch(Rows rows) const {
    std::vector<float> values(rows.count * rows.width);
    device.download(rows.data, std::as_writable_bytes(std::span(values)));
    return values;
  }

  Device& device;

 private:
  uint8_t* memory_;
  size_t used_ = 0;
  std::mt19937 random_;
};

using Results = std::vector<float>;

// Cuts the rows as a conversation would: a prompt, then a few tokens, then one.
void in_steps(size_t rows, const std::function<void(size_t first, size_t count)>& run) {
  run(0, rows - 4);
  run(rows - 4, 3);
  run(rows - 1, 1);
}

Results try_rms_norm(Trial& trial, size_t width) {
  const Rows x = trial.uniform(13, width);
  const Rows weight = trial.uniform(1, width);
  in_steps(x.count, [&](size_t first, size_t count) {
    trial.device.rms_norm(x.slice(first, count), weight.data, 0.1F, x.slice(first, count));
  });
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
  trial.device.rope(x, {frequencies, 32, 256, Rope::Pairing::kHalves, 1.1F}, 200'000);
  trial.device.rope(x.slice(0, 1), {frequencies, 32, 128, Rope::Pairing::kAdjacent}, 3);
  return trial.fetch(x);
}

Results try_attention(Trial& trial, const AttentionShape& shape, size_t tokens) {
  const Rows queries = trial.uniform(tokens, shape.heads * shape.head_size);
  const Rows keys = trial.uniform(tokens, shape.kv_heads * shape.head_size);
  const Rows values = trial.uniform(tokens, keys.width);
  const Rows out = trial.filled(tokens, queries.width, NAN);
  std::vector<uint8_t*> pages(ceil_div(tokens, kPageTokens));
  const std::vector<uint8_t> nans(trial.device.attention_page_bytes(shape), 0xFF);
  for (uint8_t*& page : pages) page = trial.place(nans);
  in_steps(tokens, [&](size_t first, size_t count) {
    trial.device.attention(shape, queries.slice(first, count), keys.slice(first, count),
                           values.slice(first, count), {pages}, first, out.slice(first, count));
  });
  return trial.fetch(out);
}

Results try_convolve(Trial& trial) {
  constexpr size_t kTaps = 4;
  const Rows x = trial.uniform(140, 128);
  const Convolution convolution{trial.uniform(kTaps, x.width).data, kTaps};
  float* tail = trial.uniform(kTaps - 1, x.width).data;
  in_steps(x.count, [&](size_t first, size_t count) {
    trial.device.convolve(x.slice(first, count), convolution, tail);
  });
  return trial.fetch(x);
}

Results try_delta_rule(Trial& trial) {
  constexpr size_t kTokens = 40;
  const DeltaRuleShape shape{1, 2, 128, 128};
  const Rows qkv = trial.uniform(kTokens, 2 * shape.key_width() + shape.value_width());
  const Rows time_step = trial.uniform(kTokens, shape.value_heads);
  const Rows strength = trial.uniform(kTokens, shape.value_heads);
  const float* rate = trial.uniform(1, shape.value_heads, -0.1F, 0).data;
  const float* bias = trial.uniform(1, shape.value_heads).data;
  float* state =
      trial.filled(1, trial.device.delta_rule_state_bytes(shape) / sizeof(float), 0).data;
  const Rows out = trial.filled(kTokens, shape.value_width(), NAN);
  in_steps(kTokens, [&](size_t first, size_t count) {
    trial.device.delta_rule(shape,
                            {qkv.slice(first, count), time_step.slice(first, count),
                             strength.slice(first, count), rate, bias},
                            state, out.slice(first, count));
  });
  return trial.fetch(out);
}

Results try_route(Trial& trial) {
  Results results;
  for (const size_t rows : {1, 9}) {
    const Rows logits = trial.uniform(rows, 256);
    const RouterRule rule{8, rows == 1};
    std::vector<Route> routes(rows * rule.top_k);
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

Results try_linear(Trial& trial, const MatrixFormat& format, size_t rows) {
  const Matrix weights = trial.matrix(format);
  const Rows out = trial.filled(rows, format.rows, NAN);
  trial.device.linear(trial.exact(rows, format.cols, 0x1p-7F), {{{&weights, out}}});
  return trial.fetch(out);
}

// Two experts, made of the same square matrices. The second has one row.
Results try_expert_ffn(Trial& trial, const MatrixFormat& format, size_t rows) {
  const Matrix one = trial.matrix(format);
  const Matrix other = trial.matrix(format);
  // Small enough for the gates to fall where silu bends.
  const Rows x = trial.exact(5, format.cols, 0x1p-12F);
  const std::vector<Route> routes = trial.routes(rows + 1, x.count);
  const Rows out = trial.filled(routes.size(), format.rows, NAN);
  trial.device.expert_ffn(x,
                          {{{{one, other, one}, std::span(routes).first(rows), out.slice(0, rows)},
                            {{other, one, other}, std::span(routes).last(1), out.slice(rows, 1)}}});
  return trial.fetch(out);
}

struct Check {
  std::string name;
  double tolerance;
  std::function<Results(Trial&)> run;
};

// Simple operations come first, since a device may build the others from them.
std::vector<Check> all_checks() {
  std::vector<Check> checks = {
      {"add", kF32Tolerance, try_add},
      {"gate", kF32Tolerance, try_gate},
      {"rope", kF32Tolerance, try_rope},
      {"convolve", kF32Tolerance, try_convolve},
      {"route", kF32Tolerance, try_route},
      {"combine", kF32Tolerance, try_combine},
      {"delta_rule", kF32Tolerance, try_delta_rule},
  };
  for (const size_t width : {128, 2048, 5120}) {
    checks.push_back({fmt::format("rms_norm of width {}", width), kF32Tolerance,
                      [=](Trial& trial) { return try_rms_norm(trial, width); }});
  }
  struct Context {
    AttentionShape shape;
    size_t tokens;
  };
  for (const auto& [shape, tokens] : {Context{{2, 1, 256, 0.06F}, 136},
                                      {{8, 1, 128, 0.09F}, 24},
                                      {{4, 2, 64, 0.12F}, 72},
                                      {{2, 1, 512, 0.04F}, 40}}) {
    checks.push_back({fmt::format("attention with heads of {}", shape.head_size), kF16Tolerance,
                      [=](Trial& trial) { return try_attention(trial, shape, tokens); }});
  }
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
  // The kinds of scales have been tried, so one of each encoding will do.
  std::vector<MatrixFormat> squares = every_format(256, 256);
  squares.erase(std::ranges::unique(squares, {}, &MatrixFormat::encoding).begin(), squares.end());
  for (const size_t rows : {1, 10}) {
    add_formats("expert_ffn", kExpertTolerance, try_expert_ffn, squares, rows);
  }
  return checks;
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

}  // namespace spillway
