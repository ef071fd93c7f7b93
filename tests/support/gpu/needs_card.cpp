#include <gtest/gtest.h>

#include "device/cuda/open.h"

// Linked into a program, this skips all its tests if no card can be opened.
namespace spillway {
namespace {

class NeedsCard : public testing::Environment {
 public:
  void SetUp() override {
    try {
      cuda::open(false);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): as GoogleTest registers its own
const testing::Environment* const registered = testing::AddGlobalTestEnvironment(new NeedsCard);

}  // namespace
}  // namespace spillway
