#include <algorithm>
#include <array>

#include "device/conformance.h"

namespace spillway {
namespace {

// Random bytes that hold ordinary numbers: every code occurs, -128 and subnormals included.
std::vector<uint8_t> random_blocks(Encoding encoding, size_t values, std::mt19937& random) {
  const EncodingInfo layout = info(encoding);
  std::vector<uint8_t> bytes(encoded_bytes(encoding, values));
  for (size_t at = 0; at < bytes.size(); at += layout.block_bytes) {
    float peak = INFINITY;
    while (!(peak > 1e-4F && peak < 470) && peak != 0) {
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
};

std::vector<MatrixFormat> all_formats(size_t rows, size_t about_cols) {
  std::vector<MatrixFormat> formats;
  const auto add = [&](Encoding encoding, ScaleGrid grid = {}, GlobalScale global = {}) {
    formats.push_back(
        {encoding, rows, round_up(about_cols, info(encoding).block_values), grid, global});
  };
  for (size_t i = 0; i < kEncodingCount; ++i) {
    const auto encoding = static_cast<Encoding>(i);
    if (encoding != Encoding::kFp8 && encoding != Encoding::kNvfp4) add(encoding);
  }
  add(Encoding::kFp8, {Encoding::kBf16, 128, 128});
  add(Encoding::kFp8, {Encoding::kF32, 128, 128});
  add(Encoding::kFp8, {Encoding::kF16, 1, about_cols});
  add(Encoding::kFp8, {Encoding::kF32, rows, about_cols});
  add(Encoding::kNvfp4, {Encoding::kFp8, 1, 16}, GlobalScale::kMultiplies);
  add(Encoding::kNvfp4, {Encoding::kFp8, 1, 16}, GlobalScale::kDivides);
  return formats;
}

template <typename Upload>
TestMatrix random_matrix(const MatrixFormat& format, std::mt19937& random, const Upload& upload) {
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

// At an odd address and followed by NaNs, as an expert may lie in its slot.
std::vector<uint8_t> misaligned(std::vector<uint8_t> bytes) {
  bytes.insert(bytes.begin(), 0xFF);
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
    for (const MatrixFormat& format : all_formats(rows, cols)) {
      const TestMatrix weights = random_matrix(format, random, place_bytes);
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

TEST_P(Conformance, LinearGivesATokenTheSameBitsInAnyBatch) {
  constexpr size_t kTokens = 135;
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  for (const MatrixFormat& format : all_formats(21, 1100)) {
    const TestMatrix weights = random_matrix(format, random, place_bytes);
    const Values x = random_values(kTokens, format.cols);
    const Rows together = unwritten(kTokens, format.rows);
    const Rows apart = unwritten(kTokens, format.rows);
    device->linear(x.rows, {{{&weights.matrix, together}}});
    for (size_t first = 0, count = 1; first < kTokens; first += count++) {
      count = std::min(count, kTokens - first);
      device->linear(x.rows.slice(first, count), {{{&weights.matrix, apart.slice(first, count)}}});
    }
    ASSERT_EQ(fetch(together).host, fetch(apart).host) << info(format.encoding).name;

    // Rounding errors of 8-bit activations mostly cancel.
    const double rounding = GetParam().rounds ? 5e-3 : 1e-6;
    const auto [sum, size] = weights.dot(0, std::span(x.host).first(format.cols));
    ASSERT_NEAR(fetch(together).host[0], sum, rounding * size) << info(format.encoding).name;
  }
}

TEST_P(Conformance, ExpertsEqualTheirThreeProjections) {
  constexpr size_t kHidden = 256;
  constexpr size_t kWidth = 96;
  const auto place_bytes = [&](const auto& bytes) { return upload(bytes); };
  const auto matrix = [&](Encoding encoding, size_t rows, size_t cols) {
    return random_matrix({encoding, rows, cols}, random, place_bytes).matrix;
  };
  const Values x = random_values(9, kHidden, 1e-3F);
  // More routes than are prepared at once.
  std::vector<Route> routes(1100);
  for (Route& route : routes) route.row = random() % x.rows.count;
  const Rows out = unwritten(routes.size(), kHidden);

  std::vector<ExpertJob> jobs;
  for (const auto& [first, count] : {std::pair{0, 1}, {1, 1094}, {1095, 5}}) {
    jobs.push_back(
        {{matrix(Encoding::kQ4K, kWidth, kHidden), matrix(Encoding::kQ8_0, kWidth, kHidden),
          matrix(Encoding::kQ4_0, kHidden, kWidth)},
         std::span(routes).subspan(first, count),
         out.slice(first, count)});
  }
  device->expert_ffn(x.rows, jobs);

  for (const ExpertJob& job : jobs) {
    const Rows gates = unwritten(x.rows.count, kWidth);
    const Rows hidden = unwritten(x.rows.count, kWidth);
    const Rows all = unwritten(x.rows.count, kHidden);
    device->linear(x.rows, {{{&job.weights.gate, gates}, {&job.weights.up, hidden}}});
    device->gate(hidden, gates, Activation::kSilu);
    device->linear(hidden, {{{&job.weights.down, all}}});
    const Values expected = fetch(all);
    expect_near(job.out, [&](size_t i, size_t c) { return expected.at(job.routes[i].row, c); }, 0);
  }
}

}  // namespace
}  // namespace spillway
