#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "cuda_standin/control.h"
#include "cuda_standin/memory.h"
#include "device/cuda/cuda_device.cuh"
#include "device/cuda/instructions.cuh"
#include "support/expect_error.h"

// The stand-in must catch the mistakes that it is there for, and compute what NVIDIA documents.
namespace spillway::cuda {
namespace {

using StreamId = Accelerator::StreamId;
using Floats = std::vector<float>;

constexpr unsigned kAll = ~0U;
constexpr unsigned kSeeds = 20;

class Standin : public testing::Test {
 protected:
  static constexpr size_t kFloats = 256;

  // Each thread's result.
  template <typename... Parameters>
  Floats run(void (*kernel)(float*, Parameters...), const Grid& grid, Parameters... arguments) {
    device.launch(kernel, grid, out->floats(), arguments...);
    return fetch(grid.threads);
  }

  Floats fetch(size_t count) {
    Floats values(count);
    device.download(out->data(), std::as_writable_bytes(std::span(values)));
    return values;
  }

  static unsigned failing_seeds(const std::function<bool()>& is_right) {
    unsigned failures = 0;
    for (uint32_t seed = 0; seed < kSeeds; ++seed) {
      const standin::ScopedSettings scope({.seed = seed});
      failures += is_right() ? 0 : 1;
    }
    return failures;
  }

  standin::ScopedSettings card{{.compute_capability = 86}};  // whose kernels never overlap
  CudaDevice device{0, false};
  std::unique_ptr<Buffer> out = device.allocate(kFloats * sizeof(float));
};

Floats each_thread(unsigned count, const std::function<unsigned(unsigned)>& value) {
  Floats values;
  for (unsigned i = 0; i < count; ++i) values.push_back(static_cast<float>(value(i)));
  return values;
}

float thread_number() { return static_cast<float>(threadIdx.x); }

__global__ void swap_with(float* out, unsigned flips, bool with_barrier) {
  auto* shared = shared_memory<float>();
  shared[threadIdx.x] = thread_number();
  if (with_barrier && flips < 32) __syncwarp();
  if (with_barrier && flips >= 32) __syncthreads();
  out[threadIdx.x] = shared[threadIdx.x ^ flips];
}

TEST_F(Standin, CatchesAMissingBarrier) {
  for (const unsigned flips : {1U, 32U}) {
    const Floats swapped = each_thread(64, [&](unsigned i) { return i ^ flips; });
    EXPECT_EQ(failing_seeds([&] { return run(swap_with, {1, 64, 256}, flips, true) == swapped; }),
              0);
    EXPECT_EQ(failing_seeds([&] { return run(swap_with, {1, 64, 256}, flips, false) == swapped; }),
              kSeeds);
  }
}

__global__ void name_the_block(float* out) { *out = static_cast<float>(blockIdx.x); }

TEST_F(Standin, RunsBlocksInNoFixedOrder) {
  EXPECT_GT(failing_seeds([&] { return run(name_the_block, {8, 1}) == Floats{7}; }), 0);
}

__global__ void copy_two_groups(float* out) {
  auto* shared = shared_memory<float>();
  copy_async(shared, out, true);
  commit_copies();
  copy_async(shared + 4, nullptr, false);
  commit_copies();
  const float early = shared[0];
  wait_for_copies<1>();
  out[0] = std::isnan(early) && shared[0] == 5 && std::isnan(shared[4]) ? 1 : 0;
  wait_for_copies<0>();
  out[0] += shared[4];
}

TEST_F(Standin, LandsAnAsynchronousCopyOnlyWhenItIsWaitedFor) {
  const float five = 5;
  device.upload(std::as_bytes(std::span(&five, 1)), out->data());
  EXPECT_EQ(run(copy_two_groups, {1, 1, 32}), Floats{1});
}

class StandinStreams : public Standin {
 protected:
  enum class Omit : uint8_t { kNothing, kWaitForCopy, kWaitForReader, kWaitForSource };

  // Numbers pass one at a time from one word of the host's through one word of the device's.
  bool relays(Omit omitted) {
    constexpr unsigned kRounds = kFloats;
    auto* number = reinterpret_cast<float*>(host_.data());
    for (unsigned i = 0; i < kRounds; ++i) {
      if (omitted != Omit::kWaitForSource) device.wait(device.record(StreamId::kTransfer));
      *number = static_cast<float>(i);
      if (omitted != Omit::kWaitForReader) {
        device.wait_in(StreamId::kTransfer, device.record(StreamId::kCompute));
      }
      device.transfer(std::as_bytes(std::span(number, 1)), slot_->data());
      if (omitted != Omit::kWaitForCopy) {
        device.wait_in(StreamId::kCompute, device.record(StreamId::kTransfer));
      }
      device.copy(slot_->data(), out->floats() + i, sizeof(float));
    }
    return fetch(kRounds) == each_thread(kRounds, std::identity());
  }

 private:
  Mapping host_{Mapping::kPage};
  std::unique_ptr<Pin> pin_ = device.pin(std::as_writable_bytes(std::span(host_.data(), 4096)));
  std::unique_ptr<Buffer> slot_ = device.allocate(sizeof(float));
};

TEST_F(StandinStreams, CatchAMissingWait) {
  EXPECT_EQ(failing_seeds([&] { return relays(Omit::kNothing); }), 0);
  for (const Omit omitted : {Omit::kWaitForCopy, Omit::kWaitForReader, Omit::kWaitForSource}) {
    EXPECT_EQ(failing_seeds([&] { return relays(omitted); }), kSeeds) << static_cast<int>(omitted);
  }
}

TEST_F(Standin, RefusesCopiesAcrossAnEdge) {
  const Mapping host(2 * Mapping::kPage);
  const auto bytes = std::as_writable_bytes(std::span(host.data(), host.size()));
  const auto pin = device.pin(bytes.first(Mapping::kPage));
  EXPECT_ERROR(device.transfer(bytes.subspan(Mapping::kPage - 4, 8), out->data()), "invalid");
  EXPECT_ERROR(device.transfer(bytes.first(8), out->floats() + kFloats - 1), "invalid");
}

TEST_F(Standin, EnforcesTheLimitsOfALaunch) {
  EXPECT_ERROR(run(name_the_block, {1, 1025}), "invalid configuration");
  EXPECT_ERROR(run(name_the_block, {{1, 65536}, 1}), "invalid configuration");
  EXPECT_ERROR(run(name_the_block, {1, 1, 100 * kKiB}), "cudaFuncSetAttribute");
  const cudaLaunchConfig_t unasked{1, 1, 49 * kKiB, nullptr};
  float* argument = out->floats();
  std::array<void*, 1> arguments{static_cast<void*>(&argument)};
  EXPECT_EQ(cudaLaunchKernelExC(&unasked, handle_of(name_the_block), arguments.data()),
            cudaErrorInvalidConfiguration);
  EXPECT_EQ(run(name_the_block, {1, 1, 99 * kKiB}), Floats{0});
}

TEST_F(Standin, ShufflesWithinRunsOfLanes) {
  const auto expect = [&](void (*kernel)(float*), const std::function<unsigned(unsigned)>& lane) {
    EXPECT_EQ(run(kernel, {1, 64}), each_thread(64, lane));
  };
  expect([](float* to) { to[threadIdx.x] = __shfl_sync(kAll, thread_number(), 11, 8); },
         [](unsigned i) { return i / 8 * 8 + 3; });
  expect([](float* to) { to[threadIdx.x] = __shfl_up_sync(kAll, thread_number(), 3, 16); },
         [](unsigned i) { return i % 16 < 3 ? i : i - 3; });
  expect([](float* to) { to[threadIdx.x] = __shfl_down_sync(kAll, thread_number(), 5); },
         [](unsigned i) { return i % 32 > 26 ? i : i + 5; });
  expect([](float* to) { to[threadIdx.x] = __shfl_xor_sync(kAll, thread_number(), 6); },
         [](unsigned i) { return i ^ 6; });
  expect(
      [](float* to) {
        const unsigned own_half = threadIdx.x % 32 < 16 ? 0xFFFF : 0xFFFF0000;
        to[threadIdx.x] = static_cast<float>(__ballot_sync(own_half, threadIdx.x % 16 == 2));
      },
      [](unsigned i) { return i % 32 < 16 ? 1U << 2 : 1U << 18; });
}

// Small whole numbers, which both 16-bit formats hold exactly.
float left_at(size_t row, size_t k) { return static_cast<float>((row * 7 + k * k) % 23) - 9; }
float right_at(size_t k, size_t column) { return static_cast<float>((k * 5 + column * 3) % 19); }

// The usual way to feed mma: ldmatrix for a row-major left, and transposed for a row-major right.
__global__ void multiply_tiles(float* out, bool bf16) {
  const auto pack = bf16 ? pack_bf16 : pack_f16;
  const size_t lane = threadIdx.x;
  auto* left = shared_memory<uint32_t>();
  uint32_t* right = left + 128;
  for (size_t i = lane; i < 128; i += 32) {
    left[i] = pack(left_at(i / 8, i % 8 * 2), left_at(i / 8, i % 8 * 2 + 1));
    right[i] = pack(right_at(i / 8, i % 8 * 2), right_at(i / 8, i % 8 * 2 + 1));
  }
  __syncwarp();
  const uint4 a = load_matrices(left + lane % 16 * 8 + lane / 16 * 4);
  const uint4 b = load_matrices_transposed(right + lane % 16 * 8 + lane / 16 * 4);
  for (const size_t half : {0, 1}) {
    float4 sums{1, 1, 1, 1};
    (bf16 ? mma_bf16 : mma_f16)(sums, a, half == 0 ? uint2{b.x, b.y} : uint2{b.z, b.w});
    auto* pairs = reinterpret_cast<float2*>(out + lane / 4 * 16 + half * 8 + lane % 4 * 2);
    pairs[0] = {sums.x, sums.y};
    pairs[64] = {sums.z, sums.w};
  }
}

TEST_F(Standin, MultipliesTiles) {
  Floats product(256, 1);
  for (size_t i = 0; i < product.size(); ++i) {
    for (size_t k = 0; k < 16; ++k) product[i] += left_at(i / 16, k) * right_at(k, i % 16);
  }
  for (const bool bf16 : {false, true}) {
    run(multiply_tiles, {1, 32, 1024}, bf16);
    EXPECT_EQ(fetch(256), product);
  }
}

TEST(StandinNumbers, RoundToNearestEven) {
  EXPECT_EQ(pack_bf16(0x1.01p0F, 0x1.03p0F), 0x3F82'3F80U);
  EXPECT_EQ(pack_f16(0x1.002p0F, 0x1.006p0F), 0x3C02'3C00U);
  EXPECT_EQ(pack_f16(65520, 0x1p-24F), 0x0001'7C00U);
}

using StandinDeathTest = Standin;

TEST_F(StandinDeathTest, ReportsABarrierThatNotAllReach) {
  const auto some_leave = [](float*) {
    if (threadIdx.x < 32) __syncthreads();
  };
  EXPECT_DEATH(run(+some_leave, {1, 64}), "not all threads reach the barrier");
  const auto some_shuffle = [](float*) {
    if (threadIdx.x < 5) __shfl_xor_sync(kAll, 1, 1);
  };
  EXPECT_DEATH(run(+some_shuffle, {1, 32}), "not all the lanes");
}

TEST_F(StandinDeathTest, ReportsAKernelThatWouldOvertakeEarlierOnes) {
  const standin::ScopedSettings newer({.compute_capability = 90});
  CudaDevice overlapping(0, false);
  const auto first_lane_leaves = [] {
    if (threadIdx.x > 0) follow_earlier_kernels();
  };
  const auto launch = [&] {
    overlapping.launch(+first_lane_leaves, {1, 32});
    overlapping.wait(overlapping.record(StreamId::kCompute));
  };
  EXPECT_DEATH(launch(), "does not wait for earlier kernels");
}

TEST_F(StandinDeathTest, ReportsAMisalignedVector) {
  const auto member = [](float* to) {
    auto* vector = reinterpret_cast<float4*>(to + 2);
    vector->x = 1;
  };
  EXPECT_DEATH(run(+member, {1, 1}), "misaligned");
#ifndef __clang__  // which does not check this store of a whole struct
  const auto kernel = [](float* to) { *reinterpret_cast<float4*>(to + 2) = {}; };
  EXPECT_DEATH(run(+kernel, {1, 1}), "misaligned");
#endif
}

TEST_F(StandinDeathTest, BoundsMemory) {
  EXPECT_DEATH(run(+[](float* to) { to[kFloats] = 1; }, {1, 1}), "");
  EXPECT_DEATH(run(+[](float* to) { *to = __ldg(to - 1); }, {1, 1}), "outside every allocation");
  EXPECT_DEATH(run(+[](float*) { shared_memory<float>()[4] = 1; }, {1, 1, 16}), "");
  EXPECT_DEATH((run(+[](float* to) { to[-1] = 1; }, {1, 1}), out.reset()), "wrote outside");
}

TEST_F(StandinDeathTest, KeepsTheTwoMemoriesApart) {
  float on_host = 0;
  EXPECT_DEATH(device.launch(name_the_block, {1, 1}, &on_host), "outside the device's memory");
  if (!standin::device_memory_is_protected()) GTEST_SKIP() << "no memory protection keys";
  EXPECT_DEATH(*static_cast<volatile float*>(out->floats()) = 1, "");
}

}  // namespace
}  // namespace spillway::cuda
