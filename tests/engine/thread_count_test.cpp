#include "engine/planning/thread_count.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <vector>

#include "base/byte_size.h"
#include "support/temp_dir.h"

namespace spillway {
namespace {

class ThreadCount : public testing::Test {
 protected:
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no thread has started.
  ThreadCount() { setenv("XDG_CACHE_HOME", cache_.path().c_str(), 1); }

  size_t choose(const std::map<size_t, double>& speeds) {
    std::vector<size_t> counts;
    for (const auto& [threads, speed] : speeds) counts.insert(counts.begin(), threads);
    return choose_threads(counts, [&](size_t threads) {
      ++timings;
      return speeds.at(threads);
    });
  }

  size_t timings = 0;

 private:
  TempDir cache_;
};

TEST_F(ThreadCount, IsAllTheCoresUnlessFewerAreClearlyFaster) {
  EXPECT_EQ(choose({{16, 148}, {8, 190}}), 8);
  EXPECT_EQ(choose({{12, 100}, {9, 105}, {6, 90}}), 12);
}

TEST_F(ThreadCount, IsTimedOnlyWhereThereIsAChoiceThatWasNotMade) {
  EXPECT_EQ(choose({{4, 1}}), 4);
  EXPECT_EQ(timings, 0);
  EXPECT_EQ(choose({{16, 148}, {8, 190}}), 8);
  timings = 0;
  EXPECT_EQ(choose({{16, 190}, {8, 148}}), 8);
  EXPECT_EQ(timings, 0);
}

TEST_F(ThreadCount, TheTimingGivesARate) {
  const double rate = time_threads(2, kMiB);
  EXPECT_TRUE(std::isfinite(rate) && rate > 0);
}

}  // namespace
}  // namespace spillway
