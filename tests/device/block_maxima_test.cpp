#include "device/cpu/block_maxima.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "device/cpu/targets.h"

#include <hwy/targets.h>

namespace spillway::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class BlockMaxima : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(BlockMaxima, SeeEveryValueAndCountNanAsInfinity) {
  for (const float odd : {-1.0F, std::numeric_limits<float>::quiet_NaN()}) {
    for (size_t at = 0; at < 2 * kMaximumBlock + 3; ++at) {
      std::vector values(2 * kMaximumBlock + 3, -2.0F);
      values[at] = odd;
      std::vector<float> maxima(3);
      std::vector expected(3, -2.0F);
      expected[at / kMaximumBlock] = odd == -1 ? odd : kInfinity;
      find_block_maxima(values, maxima);
      ASSERT_EQ(maxima, expected) << at;
    }
  }
}

TEST_P(BlockMaxima, ArgmaxIsTheFirstOfTheLargest) {
  std::vector<float> values;
  for (size_t i = 0; i < 4 * kMaximumBlock; ++i) {
    values.push_back(static_cast<float>(i * 37 % 301) - 400);
    ASSERT_EQ(argmax(values), std::ranges::max_element(values) - values.begin());
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, BlockMaxima, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

}  // namespace
}  // namespace spillway::cpu
