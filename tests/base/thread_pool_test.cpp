#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>

namespace spillway {
namespace {

TEST(ThreadPool, RunsEachIndexOnceWhetherWorkersSpinOrSleep) {
  for (const size_t threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (size_t loop = 0; loop < 600; ++loop) {
      std::vector<int> calls(loop % 41);
      pool.run(calls.size(), [&](size_t i) { ++calls[i]; });
      ASSERT_EQ(calls, std::vector<int>(calls.size(), 1));
      if (loop % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
}

TEST(ThreadPool, OthersTakeOverFromAStalledThread) {
  ThreadPool pool(2);
  std::atomic<size_t> done = 0;
  pool.run(10, [&](size_t i) {
    while (i == 0 && done < 9) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 10);
}

}  // namespace
}  // namespace spillway
