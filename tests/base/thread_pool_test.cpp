#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <chrono>
#include <utility>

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

TEST(ThreadPool, MovesItsCallerToItsProcessorsAndLeavesItFree) {
  cpu_set_t before{};
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &before)) continue;
    ThreadPool pool(1, {cpu});
    // The kernel may move it away again at any moment.
    size_t arrivals = 0;
    for (size_t loop = 0; loop < 100; ++loop) {
      pool.run(1, [&](size_t) { arrivals += std::cmp_equal(sched_getcpu(), cpu) ? 1 : 0; });
    }
    EXPECT_GT(arrivals, 50);
    cpu_set_t after{};
    ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
    EXPECT_TRUE(CPU_EQUAL(&before, &after));
  }
}

}  // namespace
}  // namespace spillway
