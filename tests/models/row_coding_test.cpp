#include "models/loading/row_coding.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "device/cpu/targets.h"
#include "formats/quantize.h"
#include "formats/random_matrix.h"

#include <hwy/targets.h>

namespace spillway {
namespace {

using enum Quantization;

class RowCoding : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static std::vector<float> rounded(const std::vector<float>& values, Quantization quantization) {
    const MatrixFormat format = shrunk({Encoding::kF32, 1, values.size()}, quantization);
    std::vector<uint8_t> codes(format.row_bytes());
    std::vector<uint8_t> scales(format.grid_row_bytes());
    encode_row(format, values, codes.data(), scales.data());
    std::vector<float> out(values.size());
    decode_row({format, codes.data(), scales.data()}, 0, out);
    return out;
  }

  std::vector<float> normal(size_t count, float deviation) {
    std::normal_distribution<float> draw(0, deviation);
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return draw(random); });
    return values;
  }

  std::mt19937 random{1};
};

TEST_P(RowCoding, DecodesAsTheScalarCodeDoes) {
  for (const size_t cols : {192, 200}) {
    for (const MatrixFormat& format : every_format(1, cols)) {
      const RandomMatrix parts = random_matrix(format, random);
      const Matrix matrix{format, parts.codes.data(), parts.scales.data(),
                          parts.global_scale.data()};
      std::vector<float> expected(format.cols);
      std::vector<float> actual(format.cols);
      decode_row(matrix, 0, expected);
      decode_first_row(matrix, actual);
      EXPECT_EQ(actual, expected) << info(format.encoding).name;
    }
  }
}

TEST_P(RowCoding, Int8IsWithinHalfAStep) {
  const std::vector<float> values = normal(640, 0.02F);
  const float step = std::abs(std::ranges::max(values, {}, fabsf)) / 127;
  const std::vector<float> out = rounded(values, kInt8);
  for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(out[i], values[i], 0.501 * step);
}

TEST_P(RowCoding, Int4BeatsTheLargestMagnitudeOverSeven) {
  for (const float deviation : {1e-12F, 0.02F, 1e4F}) {
    const std::vector<float> values = normal(256 * kInt4Group, deviation);
    const std::vector<float> out = rounded(values, kInt4);
    double ours = 0;
    double plain = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto group = std::span(values).subspan(round_down(i, kInt4Group), kInt4Group);
      const double step = std::abs(std::ranges::max(group, {}, fabsf)) / 7;
      ours += std::pow(out[i] - values[i], 2);
      plain += std::pow(std::round(values[i] / step) * step - values[i], 2);
    }
    EXPECT_LT(ours, 0.73 * plain);
  }
}

TEST_P(RowCoding, KeepsZerosAndLoneValues) {
  for (const Quantization quantization : {kInt8, kInt4, kInt4Rows}) {
    for (const float lone : {0.0F, 1e-42F, -3.0F, 5.0F}) {
      std::vector<float> values(2 * kInt4Group);
      values[71] = lone;
      const std::vector<float> out = rounded(values, quantization);
      for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(out[i], values[i], 1e-6);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EachTarget, RowCoding,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

}  // namespace
}  // namespace spillway
