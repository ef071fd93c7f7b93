#include <gmock/gmock.h>

#include "bench/quality/eval.h"
#include "bench/quality/intervals.h"
#include "support/temp_dir.h"

namespace spillway::quality {
namespace {

// Newcombe (1998), "Two-sided confidence intervals for the single proportion".
TEST(Intervals, OfAShareAreWilsons) {
  EXPECT_NEAR(share_of(81, 263).low, 0.2553, 5e-5);
  EXPECT_NEAR(share_of(81, 263).high, 0.3662, 5e-5);
  EXPECT_NEAR(share_of(0, 20).low, 0, 1e-12);
  EXPECT_NEAR(share_of(0, 20).high, 0.1611, 5e-5);
}

TEST(Intervals, OfAChangeDependOnTheProblemsThatChanged) {
  EXPECT_DOUBLE_EQ(change_of(1, 7, 21).value, -6.0 / 21);
  EXPECT_NEAR(change_of(1, 7, 21).low, -0.493, 5e-4);
  EXPECT_NEAR(change_of(1, 7, 21).high, -0.029, 5e-4);
  EXPECT_LT(change_of(0, 0, 200).high, 0.01);
}

TEST(Gsm8k, IsMarkedStrictlyAndFlexibly) {
  const TempDir folder;
  const auto file = folder.write("test.jsonl", R"({"question": "?", "answer": "So\n#### -1,200"})");
  const Eval eval = read_gsm8k(file, {.shots = 0});
  const auto marks = [&](const std::string& text) {
    return std::pair(eval.metrics[0].is_right(eval.problems[0], {.text = text}),
                     eval.metrics[1].is_right(eval.problems[0], {.text = text}));
  };
  EXPECT_EQ(marks("3 - 1203\n#### -1200"), std::pair(true, true));
  EXPECT_EQ(marks("#### x\n#### -1,200.\n#### 4"), std::pair(true, false));
  EXPECT_EQ(marks("It is -$1,200. Well, yes."), std::pair(false, true));
  EXPECT_EQ(marks("#### 1200"), std::pair(false, false));
  EXPECT_EQ(marks("-1200 or so..."), std::pair(false, false));
  EXPECT_EQ(marks(""), std::pair(false, false));
}

}  // namespace
}  // namespace spillway::quality
