#include <gtest/gtest.h>

#include <thread>

#include "base/mapping.h"
#include "cuda_standin/control.h"
#include "device/cuda/open.h"
#include "support/expect_error.h"

// What only the stand-in can arrange, or count.
namespace spillway {
namespace {

using standin::ScopedSettings;
using StreamId = Accelerator::StreamId;

void expect_refusal(const standin::Settings& settings, const char* reason) {
  const ScopedSettings scope(settings);
  EXPECT_ERROR(cuda::open(false), reason);
  EXPECT_EQ(standin::counters().allocated, 0);
  EXPECT_EQ(standin::counters().pinned, 0);
}

TEST(OpenGpu, SaysWhyItCannot) {
  expect_refusal({.driver_version = 0}, "no NVIDIA driver");
  expect_refusal({.driver_version = 12040}, "for CUDA 12.4, and this build needs 13.0");
  expect_refusal({.cards = 0}, "no GPU");
  expect_refusal({.compute_capability = 75}, "compute capability 7.5, and the kernels need 8.0");
  expect_refusal({.memory = kGiB, .taken_by_others = kGiB - kMiB}, "too little free memory");
}

TEST(OpenGpu, TakesTheLargestForEveryThread) {
  const ScopedSettings scope({.memory = 3 * kGiB, .cards = 3});
  const auto device = cuda::open(false);
  EXPECT_EQ(device->facts().total_memory, 3 * kGiB);
  auto buffer = device->allocate(4);
  const Rows one = Rows::dense(buffer->floats(), 1, 1);
  std::jthread([&] { device->add(one, one, 1); }).join();
  std::jthread([&] { buffer.reset(); }).join();
  std::jthread([&] { EXPECT_EQ(device->free_memory(), 3 * kGiB - device->overhead_bytes()); });
}

TEST(OpenGpu, HasAnotherIdentityUnderAnotherDriver) {
  const std::string before = cuda::open(false)->facts().identity;
  EXPECT_EQ(cuda::open(true)->facts().identity, before);
  const ScopedSettings scope({.driver_version = 13010});
  EXPECT_NE(cuda::open(false)->facts().identity, before);
}

TEST(GpuMemory, ComesAndGoesWithOtherPrograms) {
  const auto device = cuda::open(false);
  {
    const ScopedSettings scope({.memory = kGiB, .taken_by_others = kGiB});
    EXPECT_EQ(device->free_memory(), 0);
    EXPECT_THROW(device->allocate(kMiB), OutOfMemory);
  }
  const ScopedSettings scope({.failing_allocations = 1});
  EXPECT_ERROR(device->allocate(kMiB), "no room for 1");
  EXPECT_NE(device->allocate(kMiB)->data(), nullptr);
}

TEST(GpuMemory, IsTheSmallerOfNvmlsAndCudasFigures) {
  constexpr int64_t kError = 100 * kMiB;
  const auto error_with = [](const standin::Settings& settings) {
    const ScopedSettings scope(settings);
    const auto device = cuda::open(false);
    return static_cast<int64_t>(device->free_memory() + device->overhead_bytes() - settings.memory);
  };
  EXPECT_EQ(error_with({.overstated = kError}), 0);
  EXPECT_EQ(error_with({.overstated = kError, .cards = 3, .varied_uuid = true}), 0);
  EXPECT_EQ(error_with({.overstated = -kError}), -kError);
  EXPECT_EQ(error_with({.overstated = kError, .has_nvml = false}), kError);
}

TEST(GpuMemory, IsRefusedWhereItWouldSpillToRam) {
  const auto spills_while_filling = [](bool has_nvml) {
    const ScopedSettings scope(
        {.memory = 64 * kMiB, .overstated = 6 * kMiB, .spills = true, .has_nvml = has_nvml});
    const uint64_t before = standin::counters().spills;
    const auto device = cuda::open(false);
    std::vector<std::unique_ptr<Buffer>> buffers;
    EXPECT_ERROR(while (buffers.size() < 9) buffers.push_back(device->allocate(7 * kMiB)),
                 "no room");
    return standin::counters().spills - before;
  };
  EXPECT_EQ(spills_while_filling(true), 0);
  EXPECT_EQ(spills_while_filling(false), 1);
  expect_refusal({.memory = 32 * kMiB, .overstated = kGiB, .spills = true}, "too little free");
}

TEST(CardLink, CopiesPinnedMemoryInOnePieceAndTimesIt) {
  const ScopedSettings scope({.link_rate = 2e9});
  const auto device = cuda::open(false);
  const Mapping host(10 * kMiB);
  const auto bytes = std::as_writable_bytes(std::span(host.data(), host.size()));
  const auto pin = device->pin(bytes);
  const auto buffer = device->allocate(host.size());
  const uint64_t copies = standin::counters().copies_to_device;

  const Accelerator::Event start = device->record(StreamId::kTransfer);
  device->transfer(bytes.subspan(5), buffer->data());
  const Accelerator::Event end = device->record(StreamId::kTransfer);
  device->wait(end);
  EXPECT_EQ(standin::counters().copies_to_device, copies + 1);
  EXPECT_NEAR(device->seconds_between(start, end).value_or(0), 10.0 * kMiB / 2e9, 1e-7);
  EXPECT_THROW(device->pin(bytes.last(Mapping::kPage)), std::logic_error);
}

TEST(CardLink, TakesUnpinnedMemoryThroughTheRingWithoutWaiting) {
  constexpr size_t kCopies = 12;
  constexpr size_t kBytes = 1000;
  const ScopedSettings scope({.memory = kGiB});  // so that the ring has two segments
  const auto device = cuda::open(false);
  const auto buffer = device->allocate(kCopies * kBytes);
  std::vector<std::byte> sent(kCopies * kBytes);
  std::vector<std::byte> back(sent.size());
  uint64_t most_left_to_fill = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    standin::configure({.memory = kGiB, .seed = seed});
    for (size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<std::byte>(i % 251 + seed);
    const uint64_t all = standin::counters().host_functions + kCopies;
    for (size_t at = 0; at < sent.size(); at += kBytes) {
      device->transfer(std::span(sent).subspan(at, kBytes), buffer->data() + at);
    }
    most_left_to_fill = std::max(most_left_to_fill, all - standin::counters().host_functions);
    device->wait_in(StreamId::kCompute, device->record(StreamId::kTransfer));
    device->download(buffer->data(), back);
    ASSERT_TRUE(back == sent) << "seed " << seed;
    EXPECT_EQ(standin::counters().host_functions, all);
  }
  EXPECT_GT(most_left_to_fill, 2);
}

TEST(CardLink, WorksWithoutPinning) {
  const ScopedSettings scope({.refuse_pinning = true});
  const auto device = cuda::open(false);
  const Mapping host(20 * kMiB);
  for (size_t i = 0; i < host.size(); ++i) host.data()[i] = i % 251;
  const auto bytes = std::as_writable_bytes(std::span(host.data(), host.size()));
  EXPECT_EQ(device->pin(bytes), nullptr);
  EXPECT_EQ(standin::counters().pinned, 0);

  const auto buffer = device->allocate(2 * host.size());
  device->transfer(bytes, buffer->data());
  device->upload(bytes, buffer->data() + host.size());
  device->wait(device->record(StreamId::kTransfer));
  std::vector<std::byte> back(host.size());
  for (const size_t offset : {size_t{0}, host.size()}) {
    device->download(buffer->data() + offset, back);
    EXPECT_TRUE(std::ranges::equal(back, bytes));
  }
}

}  // namespace
}  // namespace spillway
