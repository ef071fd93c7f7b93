#include <gtest/gtest.h>

#include "bench/agent/transport.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/hub/remote_model.h"
#include "device/cuda/open.h"
#include "support/expect_error.h"
#include "support/temp_dir.h"

// What a build says that lacks its optional parts.
namespace spillway {
namespace {

TEST(WithoutCuda, SaysSo) { EXPECT_ERROR(cuda::open(false), "this build has no CUDA"); }

TEST(WithoutTheHub, TakesOnlyPaths) {
  const TempDir folder;
  EXPECT_EQ(resolve_model(folder.path().string(), {}, {}), folder.path());
  EXPECT_ERROR(resolve_model((folder.path() / "gone").string(), {}, {}), "check the path");
  EXPECT_ERROR(resolve_model("owner/name:Q4_K_M", {}, {}), "this build has no hub client");
  EXPECT_ERROR(open_remote("owner/name", {}, {}), "this build has no hub client");
  EXPECT_ERROR(pull("owner/name", {}, false, {}), "this build has no hub client");
}

TEST(WithoutLibcurl, PlaysNoWorkload) {
  EXPECT_ERROR(agent::transfer("", "", "", [](std::string_view) {}), "this build has no libcurl");
}

}  // namespace
}  // namespace spillway
