#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/mapping.h"
#include "device/cuda/open.h"

// What holds on any GPU: these run on the stand-in and on a real one.
namespace spillway {
namespace {

using StreamId = Accelerator::StreamId;
using Words = std::vector<uint32_t>;

Words counting(size_t count, uint32_t first) {
  Words words(count);
  std::iota(words.begin(), words.end(), first);
  return words;
}

std::span<std::byte> bytes_of(const Mapping& memory) {
  return std::as_writable_bytes(std::span(memory.data(), memory.size()));
}

class AnyGpu : public testing::Test {
 protected:
  Words fetch(const Buffer& buffer, size_t count) {
    Words words(count);
    device->download(buffer.data(), std::as_writable_bytes(std::span(words)));
    return words;
  }

  std::unique_ptr<Accelerator> device = cuda::open(false);
};

TEST_F(AnyGpu, AllocatesZerosOfAnySize) {
  for (const size_t count : {0, 1, 1000, 700'001}) {
    EXPECT_EQ(fetch(*device->allocate(4 * count), count), Words(count));
  }
}

TEST_F(AnyGpu, GoesOnAfterRunningOutOfMemory) {
  EXPECT_THROW(device->allocate(2 * device->facts().total_memory), OutOfMemory);
  EXPECT_EQ(fetch(*device->allocate(40), 10), Words(10));
}

TEST_F(AnyGpu, UploadsAndTransfersInSeveralPieces) {
  constexpr size_t kCount = 5'000'003;
  const auto buffer = device->allocate(4 * kCount);
  Words words = counting(kCount, 1);
  device->upload(std::as_bytes(std::span(words)), buffer->data());
  words = counting(kCount, 7);
  EXPECT_TRUE(fetch(*buffer, kCount) == counting(kCount, 1));

  device->transfer(std::as_bytes(std::span(words)), buffer->data());
  device->wait(device->record(StreamId::kTransfer));
  EXPECT_TRUE(fetch(*buffer, kCount) == words);
}

TEST_F(AnyGpu, KeepsManySmallUploadsApart) {
  constexpr uint32_t kCount = 40'000;
  const auto buffer = device->allocate(size_t{4} * kCount);
  for (uint32_t i = 0; i < kCount; ++i) {
    device->upload(std::as_bytes(std::span(&i, 1)), buffer->floats() + i);
  }
  EXPECT_TRUE(fetch(*buffer, kCount) == counting(kCount, 0));
}

TEST_F(AnyGpu, KeepsMoreTransfersApartThanItsRingHolds) {
  constexpr size_t kEach = 4096;
  const Words words = counting(200 * kEach, 1);
  const auto buffer = device->allocate(4 * words.size());
  for (size_t at = 0; at < words.size(); at += kEach) {
    device->transfer(std::as_bytes(std::span(words).subspan(at, kEach)), buffer->floats() + at);
  }
  device->wait_in(StreamId::kCompute, device->record(StreamId::kTransfer));
  EXPECT_TRUE(fetch(*buffer, words.size()) == words);
}

TEST_F(AnyGpu, OrdersTheQueuesByMarks) {
  constexpr size_t kRounds = 200;
  constexpr size_t kBytes = Mapping::kPage;
  const Words words = counting(kRounds * kBytes / 4, 1);
  const Mapping host(kRounds * kBytes);
  std::ranges::copy(std::as_bytes(std::span(words)), bytes_of(host).begin());
  const auto pin = device->pin(bytes_of(host));
  const auto slot = device->allocate(kBytes);
  const auto all = device->allocate(host.size());
  for (size_t round = 0; round < kRounds; ++round) {
    device->wait_in(StreamId::kTransfer, device->record(StreamId::kCompute));
    device->transfer(bytes_of(host).subspan(round * kBytes, kBytes), slot->data());
    device->wait_in(StreamId::kCompute, device->record(StreamId::kTransfer));
    device->copy(slot->data(), all->data() + round * kBytes, kBytes);
  }
  EXPECT_TRUE(fetch(*all, words.size()) == words);
}

TEST_F(AnyGpu, FreesASourceOnceItsMarkHasPassed) {
  EXPECT_TRUE(device->is_complete({}));
  const Mapping host(Mapping::kPage);
  const auto pin = device->pin(bytes_of(host));
  const auto buffer = device->allocate(host.size());
  for (uint32_t round = 1; round < 50; ++round) {
    std::ranges::fill(bytes_of(host), static_cast<std::byte>(round));
    device->transfer(bytes_of(host), buffer->data());
    const Accelerator::Event event = device->record(StreamId::kTransfer);
    while (!device->is_complete(event)) std::this_thread::yield();
    std::ranges::fill(bytes_of(host), std::byte{0});
    ASSERT_EQ(fetch(*buffer, 1), Words{round * 0x01010101});
  }
}

TEST_F(AnyGpu, WaitsForAMarkThatItCanNoLongerTime) {
  const Words words = counting(1000, 1);
  const auto buffer = device->allocate(4000);
  const Accelerator::Event start = device->record(StreamId::kTransfer);
  device->transfer(std::as_bytes(std::span(words)), buffer->data());
  const Accelerator::Event old = device->record(StreamId::kTransfer);
  Accelerator::Event newest;
  for (int i = 0; i < 10'000; ++i) newest = device->record(StreamId::kTransfer);
  device->wait_in(StreamId::kCompute, old);
  EXPECT_EQ(fetch(*buffer, 1000), words);
  device->wait(newest);
  EXPECT_TRUE(device->is_complete(old));
  EXPECT_EQ(device->seconds_between(start, old), std::nullopt);
  EXPECT_EQ(device->seconds_between(newest, newest), 0);
}

TEST_F(AnyGpu, LetsAnotherThreadReleaseWhatIsInUse) {
  const auto kept = device->allocate(Mapping::kPage);
  for (int round = 0; round < 20; ++round) {
    const Mapping host(Mapping::kPage);
    host.data()[0] = round;
    auto pin = device->pin(bytes_of(host));
    auto buffer = device->allocate(host.size());
    device->transfer(bytes_of(host), buffer->data());
    device->wait_in(StreamId::kCompute, device->record(StreamId::kTransfer));
    device->copy(buffer->data(), kept->data(), host.size());
    const std::jthread other([&] {
      pin.reset();
      buffer.reset();
      EXPECT_LT(device->free_memory(), device->facts().total_memory);
    });
    EXPECT_EQ(fetch(*kept, 1), Words(1, round));
  }
}

}  // namespace
}  // namespace spillway
