#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "device/conformance.h"
#include "formats/random_matrix.h"

namespace spillway {
namespace {

// Random bytes that hold ordinary numbers: every code occurs, -128 and subnormals included.
std::vector<uint8_t> random_blocks(Encoding encoding, size_t values, std::mt19937& random) {
  const EncodingInfo layout = info(encoding);
  std::vector<uint8_t> bytes(encoded_bytes(encoding, values));
  for (size_t at = 0; at < bytes.size(); at += layout.block_bytes) {
    float peak = INFINITY;
    while ((peak <= 1e-4F || peak >= 470) && peak != 0) {
      std::generate_n(&bytes[at], layout.block_bytes, [&] { return random(); });
      peak = visit_encoding(encoding, [&]<typename Format>(Format) {
        float largest = 0;
        for (size_t i = 0; i < Format::kBlockValues; ++i) {
          const float size = std::abs(Format::value(&bytes[at], i));
          largest = std::isnan(size) ? INFINITY : std::max(largest, size);
        }
        return largest;
      });
    }
  }
  return bytes;
}

struct TestMatrix {
  Matrix matrix;
  std::vector<float> values;

  // Also gives the sum of the terms' sizes, to which rounding errors are proportional.
  std::pair<double, double> dot(size_t row, std::span<const float> x) const {
    std::pair<double, double> sums;
    for (size_t i = 0; i < x.size(); ++i) {
      sums.first += double{values[row * x.size() + i]} * x[i];
      sums.second += std::abs(values[row * x.size() + i]);
    }
    return sums;
  }

  // The root of the sum of the terms' squares, to which independent errors are proportional.
  double norm(size_t row, std::span<const float> x) const {
    double squares = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      squares += std::pow(double{values[row * x.size() + i]} * x[i], 2);
    }
    return std::sqrt(squares);
  }
};

// How far rounding to an operand can move a number, relative to its size.
struct OperandError {
  double weights = 0;
  double inputs = 0;

  // Seven standard deviations or more, and far less than one of thousands of terms.
  double of_sum(double norm) const { return 4 * std::hypot(weights, inputs) * norm; }
};

// A GPU takes more than eight tokens in 16 bits.
OperandError operand_rounding(const DeviceUnderTest& device, Encoding encoding, size_t tokens) {
  if (device.same_bits || !device.rounds || tokens <= 8 || encoding == Encoding::kF32) return {};
  if (encoding == Encoding::kBf16) return {0, 0x1p-8};
  const bool exact = encoding == Encoding::kF16 || encoding == Encoding::kNvfp4 ||
                     encoding == Encoding::kGgmlNvfp4 || encoding == Encoding::kFp4 ||
                     encoding == Encoding::kMxfp4;
  return {exact ? 0 : 0x1p-11, 0x1p-11};
}

double largest_size(std::span<const float> values) {
  return std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
}

std::span<const float> row_of(const Values& values, size_t index) {
  return std::span(values.host).subspan(index * values.rows.width, values.rows.width);
}

template <typename Upload>
TestMatrix wide_ranging_matrix(const MatrixFormat& format, std::mt19937& random,
                               const Upload& upload) {
  const auto codes = random_blocks(format.encoding, format.rows * format.cols, random);
  const size_t cells = format.has_grid() ? ceil_div(format.rows, format.grid.block_rows) *
                                               ceil_div(format.cols, format.grid.block_cols)
                                         : 1;
  const auto scales = random_blocks(format.grid.encoding, cells, random);
  const std::vector<uint8_t> global = {0, 0, 0x40, 0x3E};
  TestMatrix result{{format, upload(codes), upload(scales), upload(global)},
                    std::vector<float>(format.rows * format.cols)};
  for (size_t row = 0; row < format.rows; ++row) {
    decode_row({format, codes.data(), scales.data(), global.data()}, row,
               std::span(result.values).subspan(row * format.cols, format.cols));
  }
  return result;
}

// At any address and followed by NaNs, as an expert may lie in its slot.
std::vector<uint8_t> misaligned(std::vector<uint8_t> bytes, size_t offset = 1) {
  bytes.insert(bytes.begin(), offset, 0xFF);
  bytes.resize(bytes.size() + kMatrixSlack, 0xFF);
  return bytes;
}

// Whole numbers that reach 127 in every block pass through quantisation almost unchanged, so the
// tolerance can be tight enough to show one wrong weight.
std::vector<float> exact_inputs(size_t tokens, size_t cols, std::mt19937& random) {
  std::vector<float> x(tokens * cols);
  for (size_t i = 0; i < x.size(); ++i) {
    const int value = i % cols % 32 == 0 ? 127 : static_cast<int>(random() % 255) - 127;
    // The first token drives every integer sum as far as it can go.
    x[i] = static_cast<float>(i < cols ? 127 : value) / 128;
  }
  return x;
}

TEST_P(Conformance, LinearMatchesDecodedWeights) {
  const auto place_bytes = [&](const auto& bytes) { return upload(misaligned(bytes)) + 1; };
  for (const auto& [rows, cols] : {std::pair{1, 7}, {133, 203}, {19, 2300}}) {
    for (const MatrixFormat& format : every_format(rows, cols)) {
      const TestMatrix weights = wide_ranging_matrix(format, random, place_bytes);
      const Values x = place(exact_inputs(7, format.cols, random), format.cols);
      const Rows out = unwritten(7, format.rows);
      device->linear(x.rows, {{{&weights.matrix, out}}});
      const Values actual = fetch(out);
      for (size_t i = 0; i < actual.host.size(); ++i) {
        const auto token = std::span(x.host).subspan(i / format.rows * format.cols, format.cols);
        const auto [sum, size] = weights.dot(i % format.rows, token);
        ASSERT_NEAR(actual.host[i], sum, 2e-5 * size)
            << info(format.encoding).name << " " << rows << " x " << format.cols << " at " << i;
      }
    }
  }
}

// Ordinary, far above the range of F16, or far below it.
float magnitude(size_t token) { return std::array{1.0F, 0x1p40F, 0x1p-60F}[token % 3]; }

// Each row has its magnitude, and a NaN on either side.
std::vector<float> spread_out(std::span<const float> x, size_t cols) {
  std::vector<float> spread(x.size() / cols * (cols + 3), NAN);
  for (size_t i = 0; i < x.size(); ++i) {
    spread[i / cols * (cols + 3) + 1 + i % cols] = x[i] * magnitude(i / cols);
  }
  return spread;
}

// `padded` has a column on either side of the results, which must not have been written.
void expect_products(const TestMatrix& weights, std::span<const float> x, const Values& padded,
                     const OperandError& rounding) {
  const MatrixFormat& format = weights.matrix.format;
  for (size_t token = 0; token < padded.rows.count; ++token) {
    const std::span actual = row_of(padded, token);
    const std::span input = x.subspan(token * format.cols, format.cols);
    ASSERT_TRUE(std::isnan(actual.front()) && std::isnan(actual.back()));
    for (size_t row = 0; row < format.rows; ++row) {
      const auto [sum, size] = weights.dot(row, input);
      // The first token's inputs are all the same, so equal weights' errors add up.
      const double rounded =
          token == 0 ? rounding.weights * size : rounding.of_sum(weights.norm(row, input));
      ASSERT_NEAR(actual[row + 1] / magnitude(token), sum, 2e-5 * size + rounded)
          << "token " << token << ", row " << row;
    }
  }
}

TEST_P(Conformance, LinearTakesAnyLayoutAndMagnitude) {
  struct Case {
    size_t tokens, rows, cols, offset;
  };
  for (const auto& [tokens, rows, cols, offset] :
       {Case{1, 5, 9000, 0}, Case{1, 67, 203, 7}, Case{3, 1, 2300, 2}, Case{8, 35, 512, 0},
        Case{9, 1, 7, 3}, Case{19, 133, 203, 5}, Case{10, 19, 2300, 12}, Case{141, 3, 160, 0},
        Case{1, 33, 192, 0}}) {
    const auto place_bytes = [&](const auto& bytes) {
      return upload(misaligned(bytes, offset)) + offset;
    };
    for (const MatrixFormat& format : every_format(rows, cols)) {
      SCOPED_TRACE(fmt::format("{} tokens of {} {} x {}", tokens, info(format.encoding).name, rows,
                               format.cols));
      const TestMatrix weights = wide_ranging_matrix(format, random, place_bytes);
      const std::vector<float> x = exact_inputs(tokens, format.cols, random);
      const Rows spread = place(spread_out(x, format.cols), format.cols + 3).rows;
      const Rows out = unwritten(tokens, rows + 2);
      device->linear(spread.columns(1, format.cols), {{{&weights.matrix, out.columns(1, rows)}}});
      expect_products(weights, x, fetch(out),
                      {operand_rounding(GetParam(), format.encoding, tokens).weights});
    }
  }
}

// Sums carry over from one scale of the activations to the next, however far apart those are.
TEST_P(Conformance, LinearTakesColumnsOfVeryDifferentSizes) {
  constexpr size_t kRun = 128;
  constexpr size_t kTokens = 7;
  constexpr std::array kSizes{0.0F, 0x1p-9F, 0x1p45F, 0x1p-70F, 0.0F, 1.0F, 0x1p40F, 0.0F};
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  for (const MatrixFormat& format : every_format(19, kRun * kSizes.size())) {
    const TestMatrix weights = wide_ranging_matrix(format, random, place_bytes);
    std::vector<float> host = exact_inputs(kTokens, format.cols, random);
    for (size_t i = 0; i < host.size(); ++i) {
      host[i] *= kSizes[(i / kRun + i / format.cols) % kSizes.size()];
    }
    const Values x = place(host, format.cols);
    const Rows out = unwritten(kTokens, format.rows);
    device->linear(x.rows, {{{&weights.matrix, out}}});
    const Values actual = fetch(out);
    for (size_t i = 0; i < actual.host.size(); ++i) {
      const std::span input = row_of(x, i / format.rows);
      const auto [sum, size] = weights.dot(i % format.rows, input);
      ASSERT_NEAR(actual.host[i], sum, 2e-5 * size * largest_size(input))
          << info(format.encoding).name << " at " << i;
    }
  }
}

// More tiles of tokens than a GPU starts together, the last ones full, and results that it can
// write four at a time. The inputs need all the bits that a GPU gives them.
TEST_P(Conformance, LinearTakesALongBatch) {
  constexpr size_t kTokens = 1141;
  constexpr size_t kRows = 20;
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  const Values x = random_values(kTokens, 256);
  for (const Encoding encoding : {Encoding::kQ8_0, Encoding::kQ5K, Encoding::kF16}) {
    const TestMatrix weights = wide_ranging_matrix({encoding, kRows, 256}, random, place_bytes);
    const Rows together = unwritten(kTokens, kRows);
    device->linear(x.rows, {{{&weights.matrix, together}}});
    const Values actual = fetch(together);
    // The CPU may round inputs to 8 bits.
    const OperandError rounding = GetParam().same_bits && GetParam().rounds
                                      ? OperandError{0, 0x1p-6}
                                      : operand_rounding(GetParam(), encoding, kTokens);
    for (size_t i = 0; i < actual.host.size(); ++i) {
      const std::span input = row_of(x, i / kRows);
      const auto [sum, size] = weights.dot(i % kRows, input);
      ASSERT_NEAR(actual.host[i], sum,
                  1e-6 * size + rounding.of_sum(weights.norm(i % kRows, input)))
          << info(encoding).name << " at " << i;
    }
  }
}

// Integers cannot hold a NaN or an infinity, which must not be lost for that.
TEST_P(Conformance, LinearOnAGpuPassesOnWhatIsNotFinite) {
  if (GetParam().same_bits) GTEST_SKIP() << "this is the CPU";
  constexpr size_t kTokens = 9;
  constexpr size_t kCols = 256;
  std::vector<float> host = exact_inputs(kTokens, kCols, random);
  host[5] = NAN;
  host[kCols + 200] = -INFINITY;
  std::fill_n(&host[2 * kCols], kCols, 0);
  const Values x = place(host, kCols);
  for (const Encoding encoding : {Encoding::kQ8_0, Encoding::kQ4K, Encoding::kF16}) {
    const TestMatrix weights = wide_ranging_matrix(
        {encoding, 3, kCols}, random, [&](const auto& bytes) { return upload(bytes); });
    const Rows out = unwritten(kTokens, 3);
    device->linear(x.rows, {{{&weights.matrix, out}}});
    const Values actual = fetch(out);
    for (size_t i = 0; i < actual.host.size(); ++i) {
      ASSERT_EQ(std::isfinite(actual.host[i]), i / 3 >= 2) << info(encoding).name << " at " << i;
    }
    EXPECT_EQ(largest_size(row_of(actual, 2)), 0);
  }
}

// Token i picks out column i, so no error can hide in a sum.
TEST_P(Conformance, LinearKeepsThePrecisionOfEveryWeight) {
  constexpr size_t kRows = 17;
  constexpr size_t kCols = 256;
  constexpr float kPick = 127.0F / 128;
  std::vector<float> picks(kCols * kCols);
  for (size_t i = 0; i < kCols; ++i) picks[i * kCols + i] = kPick;
  const Values x = place(picks, kCols);
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  for (const MatrixFormat& format : every_format(kRows, kCols)) {
    const TestMatrix weights = wide_ranging_matrix(format, random, place_bytes);
    const Rows out = unwritten(kCols, kRows);
    device->linear(x.rows, {{{&weights.matrix, out}}});
    const Values actual = fetch(out);
    const double rounding = operand_rounding(GetParam(), format.encoding, kCols).weights + 2e-5;
    for (size_t row = 0; row < kRows; ++row) {
      const std::span values = std::span(weights.values).subspan(row * kCols, kCols);
      const double floor = 1e-6 * largest_size(values);
      for (size_t col = 0; col < kCols; ++col) {
        ASSERT_NEAR(row_of(actual, col)[row] / kPick, values[col],
                    rounding * std::abs(values[col]) + floor)
            << info(format.encoding).name << " at " << row << ", " << col;
      }
    }
  }
}

TEST_P(Conformance, LinearTakesManyProjectionsOfMixedFormats) {
  constexpr size_t kCols = 256;
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  std::vector<TestMatrix> matrices;
  for (const size_t rows : {3, 130}) {
    for (const MatrixFormat& format : every_format(rows, kCols)) {
      matrices.push_back(wide_ranging_matrix(format, random, place_bytes));
    }
  }
  for (const size_t tokens : {0, 1, 11}) {
    const std::vector<float> x = exact_inputs(tokens, kCols, random);
    std::vector<Rows> padded;
    std::vector<Projection> projections;
    for (const auto& [matrix, values] : matrices) {
      padded.push_back(unwritten(tokens, matrix.format.rows + 2));
      projections.push_back({&matrix, padded.back().columns(1, matrix.format.rows)});
    }
    device->linear(place(spread_out(x, kCols), kCols + 3).rows.columns(1, kCols), projections);
    for (size_t i = 0; i < matrices.size(); ++i) {
      SCOPED_TRACE(fmt::format("{} tokens, projection {}", tokens, i));
      const Encoding encoding = matrices[i].matrix.format.encoding;
      expect_products(matrices[i], x, fetch(padded[i]),
                      {operand_rounding(GetParam(), encoding, tokens).weights});
    }
  }
}

// The other projection would take rounded inputs, which are off by far more than this allows.
TEST_P(Conformance, PreciseProjectionsMeetUnroundedInputs) {
  using enum Encoding;
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  struct Case {
    Encoding encoding;
    size_t tokens;
    size_t cols;
  };
  for (const auto& [encoding, tokens, cols] : {Case{kBf16, 19, 100},
                                               {kF16, 19, 100},
                                               {kF32, 19, 100},
                                               {kBf16, 131, 100},
                                               {kF16, 131, 144},
                                               {kF32, 131, 203}}) {
    const TestMatrix plain = wide_ranging_matrix({encoding, 5, cols}, random, place_bytes);
    const TestMatrix precise = wide_ranging_matrix({encoding, 35, cols}, random, place_bytes);
    const Values x = random_values(tokens, cols);
    const Rows plain_out = unwritten(tokens, 5);
    const Rows precise_out = unwritten(tokens, 35);
    device->linear(x.rows, {{{&plain.matrix, plain_out}, {&precise.matrix, precise_out, true}}});
    const auto expect_within = [&](const TestMatrix& weights, const Values& actual, double share) {
      for (size_t i = 0; i < actual.host.size(); ++i) {
        const size_t row = i % actual.rows.width;
        const std::span input = row_of(x, i / actual.rows.width);
        ASSERT_NEAR(actual.host[i], weights.dot(row, input).first, share * weights.norm(row, input))
            << info(encoding).name << " at " << i;
      }
    };
    expect_within(precise, fetch(precise_out), 3e-6);
    expect_within(plain, fetch(plain_out), 0x1p-6);
  }
}

// `out` has one column to spare in each group.
void expect_group_products(const TestMatrix& weights, size_t groups, const Values& x,
                           const Values& out, const OperandError& rounding) {
  const MatrixFormat& format = weights.matrix.format;
  const size_t rows = format.rows / groups;
  for (size_t part = 0; part < x.rows.count * groups; ++part) {
    const std::span input = std::span(x.host).subspan(part * (x.rows.width / groups), format.cols);
    const std::span actual = std::span(out.host).subspan(part * (rows + 1), rows + 1);
    ASSERT_TRUE(std::isnan(actual.back()));
    for (size_t i = 0; i < rows; ++i) {
      const auto [sum, size] = weights.dot(part % groups * rows + i, input);
      ASSERT_NEAR(actual[i], sum, (2e-5 + rounding.weights) * size)
          << "part " << part << ", row " << i;
    }
  }
}

// Groups start in the middle of a block of scales.
TEST_P(Conformance, GroupedLinearGivesEachGroupItsOwnRows) {
  struct Case {
    size_t tokens, groups, rows, cols;
  };
  const auto place_bytes = [&](const auto& bytes) { return upload(misaligned(bytes)) + 1; };
  for (const auto& [tokens, groups, rows, cols] : {Case{1, 18, 9, 64}, Case{11, 3, 45, 192}}) {
    for (const MatrixFormat& format : every_format(groups * rows, cols)) {
      SCOPED_TRACE(fmt::format("{} tokens of {}", tokens, info(format.encoding).name));
      const TestMatrix weights = wide_ranging_matrix(format, random, place_bytes);
      const size_t part = format.cols + 5;
      std::vector<float> host = exact_inputs(tokens * groups, part, random);
      for (size_t i = 0; i < host.size(); ++i) host[i] = i % part < format.cols ? host[i] : NAN;
      const Values x = spaced(place(host, groups * part));
      const Rows whole = unwritten_spaced(tokens, groups * (rows + 1));
      const Rows pieces = unwritten(tokens, whole.width);
      device->grouped_linear(x.rows, weights.matrix, groups, whole);
      in_pieces(tokens, [&](size_t first, size_t count) {
        twin().grouped_linear(x.rows.slice(first, count), weights.matrix, groups,
                              pieces.slice(first, count));
      });
      for (const Rows out : {whole, pieces}) {
        expect_group_products(weights, groups, x, fetch(out),
                              operand_rounding(GetParam(), format.encoding, tokens));
      }
      expect_gaps_unwritten(whole);
      expect_same_bits_if_promised(whole, pieces);
    }
  }
}

void expect_same_within(const OperandError& rounding, const TestMatrix& weights, const Values& x,
                        const Values& first, const Values& second) {
  for (size_t i = 0; i < first.host.size(); ++i) {
    const size_t row = i % first.rows.width;
    const std::span input = row_of(x, i / first.rows.width);
    const double tolerance =
        1e-6 * weights.dot(row, input).second + rounding.of_sum(weights.norm(row, input));
    ASSERT_NEAR(first.host[i], second.host[i], tolerance)
        << info(weights.matrix.format.encoding).name << " at " << i;
  }
}

TEST_P(Conformance, LinearGivesATokenTheSameAnswerInAnyBatch) {
  const size_t tokens = GetParam().same_bits ? 135 : 21;
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  for (const MatrixFormat& format : every_format(21, 1100)) {
    const TestMatrix weights = wide_ranging_matrix(format, random, place_bytes);
    const Values x = random_values(tokens, format.cols);
    const Rows together = unwritten(tokens, format.rows);
    const Rows apart = unwritten(tokens, format.rows);
    device->linear(x.rows, {{{&weights.matrix, together}}});
    for (size_t first = 0, count = 1; first < tokens; first += count++) {
      count = std::min(count, tokens - first);
      device->linear(x.rows.slice(first, count), {{{&weights.matrix, apart.slice(first, count)}}});
    }
    if (GetParam().same_bits) {
      ASSERT_EQ(fetch(together).host, fetch(apart).host) << info(format.encoding).name;
    } else {
      expect_same_within(operand_rounding(GetParam(), format.encoding, tokens), weights, x,
                         fetch(together), fetch(apart));
    }

    // Rounding errors of 8-bit activations mostly cancel.
    const double rounding = GetParam().rounds ? 5e-3 : 1e-6;
    const auto [sum, size] = weights.dot(0, std::span(x.host).first(format.cols));
    ASSERT_NEAR(fetch(together).host[0], sum, rounding * size) << info(format.encoding).name;
  }
}

struct ExpertCall {
  std::array<MatrixFormat, 3> formats;  // gate, up, down
  std::vector<size_t> job_routes;

  size_t routes() const { return std::reduce(job_routes.begin(), job_routes.end()); }
  // On a GPU, enough for the three projections to be rounded as the call's are.
  size_t tokens() const { return std::clamp<size_t>(std::ranges::max(job_routes), 3, 9); }
};

std::vector<ExpertCall> expert_calls() {
  const std::array<MatrixFormat, 3> mixed{
      {{Encoding::kQ4K, 96, 256}, {Encoding::kQ8_0, 96, 256}, {Encoding::kQ4_0, 256, 96}}};
  const std::array<MatrixFormat, 3> small{
      {{Encoding::kF16, 9, 32}, {Encoding::kF16, 9, 32}, {Encoding::kBf16, 32, 9}}};
  // More routes, and more jobs, than any device prepares at once.
  std::vector<ExpertCall> calls{{mixed, {1, 1094, 5}},
                                {mixed, {2, 1}},
                                {small, {0, 0}},
                                {small, {7, 8200}},
                                {small, std::vector<size_t>(260, 1)}};
  const std::vector<MatrixFormat> kinds = every_format(1, 1);
  for (size_t i = 0; i < kinds.size(); ++i) {
    const size_t hidden = round_up(139, kinds[i].cols);
    const size_t width = round_up(67, kinds[i].cols);
    const MatrixFormat up = every_format(width, hidden)[i];
    const std::array formats{up, up, every_format(hidden, width)[i]};
    calls.insert(calls.end(), {{formats, {1, 1}}, {formats, {5, 0, 1}}, {formats, {1, 0, 19}}});
  }
  return calls;
}

// An expert, and what its three projections make of each row of x.
struct TestExpert {
  ExpertWeights weights;
  TestMatrix down;
  Values hidden;
  Values out;
};

void expect_job(const DeviceUnderTest& device, const TestExpert& expert,
                std::span<const Route> routes, const Values& actual) {
  const OperandError rounding =
      operand_rounding(device, expert.weights.down.format.encoding, expert.out.rows.count);
  for (size_t i = 0; i < routes.size(); ++i) {
    const std::span hidden = row_of(expert.hidden, routes[i].row);
    const double peak = largest_size(hidden);
    for (size_t column = 0; column < actual.rows.width; ++column) {
      const double tolerance = device.same_bits
                                   ? 0
                                   : 2e-5 * peak * expert.down.dot(column, hidden).second +
                                         rounding.of_sum(expert.down.norm(column, hidden));
      ASSERT_NEAR(actual.at(i, column), expert.out.at(routes[i].row, column), tolerance)
          << "route " << i << ", column " << column;
    }
  }
}

// Every matrix is the identity, but for the gate's order of columns.
TEST_P(Conformance, ExpertsLimitGatesFromAboveAndUpsFromBothSides) {
  constexpr size_t kWidth = 32;
  constexpr float kLimit = 1.25F;
  const auto shift_by = [&](size_t columns, Encoding encoding) -> Matrix {
    std::vector<uint16_t> ones(kWidth * kWidth);
    for (size_t i = 0; i < kWidth; ++i) {
      ones[i * kWidth + (i + columns) % kWidth] = encoding == Encoding::kF16 ? 0x3C00 : 0x3F80;
    }
    return {{encoding, kWidth, kWidth}, reinterpret_cast<uint8_t*>(upload(ones))};
  };
  const Matrix identity = shift_by(0, Encoding::kF16);
  for (const Encoding gate_encoding : {Encoding::kF16, Encoding::kBf16}) {
    for (const uint32_t tokens : {1, 3, 19}) {
      std::vector<float> host(tokens * kWidth);
      for (float& value : host) value = static_cast<float>(random() % 65) / 8 - 4;
      const Values x = place(host, kWidth);
      std::vector<Route> routes(tokens);
      for (uint32_t i = 0; i < tokens; ++i) routes[i].row = i;
      const Rows out = unwritten(tokens, kWidth);
      device->expert_ffn(
          x.rows, {{{{shift_by(1, gate_encoding), identity, identity, kLimit}, routes, out}}});
      const auto expected = [&](size_t r, size_t c) {
        return silu(std::min<double>(x.at(r, (c + 1) % kWidth), kLimit)) *
               std::clamp<double>(x.at(r, c), -kLimit, kLimit);
      };
      expect_near(out, expected, GetParam().rounds ? 5e-4 : 2e-6);
    }
  }
}

TEST_P(Conformance, ExpertsEqualTheirThreeProjections) {
  const auto make_expert = [&](const ExpertCall& call, Rows x, size_t offset) {
    const auto matrix = [&](size_t i) {
      return wide_ranging_matrix(call.formats[i], random, [&](const auto& bytes) {
        return upload(misaligned(bytes, offset)) + offset;
      });
    };
    const TestMatrix down = matrix(2);
    const ExpertWeights weights{matrix(0).matrix, matrix(1).matrix, down.matrix};
    const Rows gates = unwritten(x.count, weights.gate.format.rows);
    const Rows hidden = unwritten(x.count, gates.width);
    const Rows out = unwritten(x.count, x.width);
    device->linear(x, {{{&weights.gate, gates}, {&weights.up, hidden}}});
    device->gate(hidden, gates, Activation::kSilu);
    device->linear(hidden, {{{&weights.down, out}}});
    return TestExpert{weights, down, fetch(hidden), fetch(out)};
  };

  device->expert_ffn(unwritten(1, 32), {});
  for (const ExpertCall& call : expert_calls()) {
    SCOPED_TRACE(
        fmt::format("{} routes of {}", call.routes(), info(call.formats[0].encoding).name));
    const Rows x = random_values(call.tokens(), call.formats[0].cols, 1e-3F).rows;
    const std::array experts{make_expert(call, x, 0), make_expert(call, x, 3),
                             make_expert(call, x, 0)};
    std::vector<Route> routes(call.routes());
    for (Route& route : routes) route.row = random() % x.count;
    const Rows out = unwritten(routes.size(), x.width);

    std::vector<ExpertJob> jobs;
    size_t first = 0;
    for (const size_t count : call.job_routes) {
      jobs.push_back({experts[jobs.size() % experts.size()].weights,
                      std::span(routes).subspan(first, count), out.slice(first, count)});
      first += count;
    }
    device->expert_ffn(x, jobs);
    for (size_t i = 0; i < jobs.size(); ++i) {
      expect_job(GetParam(), experts[i % experts.size()], jobs[i].routes, fetch(jobs[i].out));
    }
  }
}

}  // namespace
}  // namespace spillway
