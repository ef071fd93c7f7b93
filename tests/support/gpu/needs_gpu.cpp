#include <gtest/gtest.h>

#include <cstdlib>

#include "device/cuda/open.h"

// Linked into a program, this skips all its tests if no GPU can be opened.
namespace spillway {
namespace {

constexpr int kSkipped = 77;  // as CTest is told

class NeedsGpu : public testing::Environment {
 public:
  void SetUp() override {
    try {
      cuda::open(false);
    } catch (const Error& error) {
      // After GTEST_SKIP here, GoogleTest would count every test as passed.
      fmt::println(stderr, "skipped: {}", error.what());
      std::_Exit(kSkipped);
    }
  }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): as GoogleTest registers its own
const testing::Environment* const registered = testing::AddGlobalTestEnvironment(new NeedsGpu);

}  // namespace
}  // namespace spillway
