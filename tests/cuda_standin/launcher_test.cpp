#include <gtest/gtest.h>

#include "cuda_standin/control.h"
#include "device/cuda/cuda_device.cuh"

namespace spillway::cuda {
namespace {

class LauncherTest : public testing::Test {
 protected:
  // Leaves `number` as the result, if its seven kernels all run and in order.
  void step(float number) {
    const Rows x = cell(0);
    device.copy_rows(x, cell(1));
    device.add(x, cell(1), 0.5F);
    device.add(x, cell(1), 0.5F);
    device.add(x, cell(2), number);
    for (const float factor : {-1.0F, -0.5F, -0.5F}) device.add(x, cell(1), factor);
  }

  float result() {
    float value = 0;
    device.download(memory->data(), std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  uint64_t launches_in_step(float number) {
    const uint64_t before = standin::counters().launches;
    step(number);
    EXPECT_EQ(result(), number);
    return standin::counters().launches - before;
  }

  Rows cell(size_t index) const { return Rows::dense(memory->floats() + index, 1, 1); }

  void SetUp() override {
    const float one = 1;
    device.upload(std::as_bytes(std::span(&one, 1)), cell(2).data);
  }

  standin::ScopedSettings card{{}};
  CudaDevice device{0, false};
  std::unique_ptr<Buffer> memory = device.allocate(3 * sizeof(float));
};

TEST_F(LauncherTest, SendsWhatRepeatsAsOneLaunch) {
  EXPECT_EQ(launches_in_step(5), 7);
  for (int i = 0; i < 8; ++i) launches_in_step(5);
  EXPECT_EQ(launches_in_step(5), 1);
}

TEST_F(LauncherTest, KeepsAChangingKernelInItsPlaceBetweenTwoGraphs) {
  for (int i = 0; i < 8; ++i) launches_in_step(static_cast<float>(i));
  EXPECT_EQ(launches_in_step(100), 3);
}

TEST_F(LauncherTest, IsRightWithMoreRunsThanItKeeps) {
  for (int i = 0; i < 7 * 700; ++i) launches_in_step(static_cast<float>(i - i % 7));
  launches_in_step(0);
}

TEST_F(LauncherTest, DoesWithoutGraphsOnAFullCard) {
  standin::configure({.taken_by_others = standin::settings().memory});
  for (int i = 0; i < 12; ++i) EXPECT_EQ(launches_in_step(5), 7);
}

TEST_F(LauncherTest, StartsNoKernelEarlyJustAfterDataMayHaveArrived) {
  const auto early_starts_in_step = [&] {
    const uint64_t before = standin::counters().early_starts;
    launches_in_step(5);
    return standin::counters().early_starts - before;
  };
  EXPECT_EQ(early_starts_in_step(), 6) << "after an upload";
  EXPECT_EQ(early_starts_in_step(), 7);
  device.wait_in(Accelerator::StreamId::kCompute, device.record(Accelerator::StreamId::kTransfer));
  EXPECT_EQ(early_starts_in_step(), 6);
}

TEST_F(LauncherTest, RunsWhatItHoldsBeforeItsMemoryIsFreed) {
  std::unique_ptr<Buffer> other = device.allocate(sizeof(float));
  const Rows through = Rows::dense(other->floats(), 1, 1);
  for (int i = 0; i < 2; ++i) {
    device.copy_rows(cell(2), through);
    device.add(cell(0), through, 1);
  }
  other.reset();
  EXPECT_EQ(result(), 2);
}

}  // namespace
}  // namespace spillway::cuda
