#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "device/cpu/cpu_device.h"
#include "device/device.h"

// The conformance suite holds every operation of every device, and of every instruction set, to a
// slow version in double precision.
namespace spillway {

struct DeviceUnderTest {
  std::string name;
  std::function<std::unique_ptr<Device>()> make;
  bool rounds;     // activations and caches may have fewer bits than F32
  bool same_bits;  // what a row gets never depends on the other rows of a call

  friend std::ostream& operator<<(std::ostream& out, const DeviceUnderTest& device) {
    return out << device.name;
  }
};

// Rows in the host's memory, with a copy in the device's.
struct Values {
  std::vector<float> host;
  Rows rows;

  double at(size_t row, size_t column) const { return host[row * rows.width + column]; }
};

// Calls `run(first, count)` for pieces of 1, 2, 4 ... rows.
inline void in_pieces(size_t rows, const std::function<void(size_t, size_t)>& run) {
  for (size_t first = 0, count = 1; first < rows; first += count, count *= 2) {
    run(first, std::min(count, rows - first));
  }
}

class Conformance : public testing::TestWithParam<DeviceUnderTest> {
 protected:
  template <typename T>
  T* upload(const std::vector<T>& values) {
    buffers_.push_back(device->allocate(values.size() * sizeof(T) + kMatrixSlack));
    device->upload(std::as_bytes(std::span(values)), buffers_.back()->data());
    return reinterpret_cast<T*>(buffers_.back()->data());
  }

  Values place(std::vector<float> host, size_t width) {
    const Rows rows = Rows::dense(upload(host), host.size() / width, width);
    return {std::move(host), rows};
  }

  Values random_values(size_t count, size_t width, float deviation = 1) {
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> host(count * width);
    for (float& value : host) value = normal(random);
    return place(std::move(host), width);
  }

  Rows copy_of(const Values& values) { return place(values.host, values.rows.width).rows; }
  Rows unwritten(size_t count, size_t width) {
    return place(std::vector<float>(count * width, NAN), width).rows;
  }

  // The same values, with NaNs between the rows and at no particular alignment.
  Values spaced(const Values& values) {
    const size_t width = values.rows.width;
    const Rows rows = unwritten_spaced(values.rows.count, width);
    for (size_t i = 0; i < rows.count; ++i) {
      device->upload(std::as_bytes(std::span(values.host).subspan(i * width, width)), rows.row(i));
    }
    return {values.host, rows};
  }
  Rows unwritten_spaced(size_t count, size_t width) {
    return unwritten(count, width + kGap).columns(kGap, width);
  }

  Values fetch(Rows rows) {
    std::vector<float> host(rows.count * rows.width);
    const size_t runs = rows.stride == rows.width ? 1 : rows.count;
    for (size_t i = 0; i < runs; ++i) {
      const size_t length = host.size() / runs;
      device->download(rows.row(i),
                       std::as_writable_bytes(std::span(host).subspan(i * length, length)));
    }
    return {std::move(host), rows};
  }

  void expect_unwritten(Rows rows) {
    EXPECT_TRUE(
        std::ranges::all_of(fetch(rows).host, [](float value) { return std::isnan(value); }));
  }
  // Of spaced rows.
  void expect_gaps_unwritten(Rows rows) {
    expect_unwritten({rows.data - kGap, rows.count, kGap, rows.stride});
  }

  // The CPU with another number of threads, which must not change a bit. Any other device itself.
  Device& twin() {
    if (!GetParam().same_bits) return *device;
    if (!twin_) twin_ = std::make_unique<cpu::CpuDevice>(1, !GetParam().rounds);
    return *twin_;
  }
  void expect_same_bits_if_promised(Rows first, Rows second) {
    if (!GetParam().same_bits) return;
    const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
    EXPECT_TRUE(std::ranges::equal(fetch(first).host, fetch(second).host, {}, bits, bits));
  }

  void expect_near(Rows rows, const std::function<double(size_t, size_t)>& expected,
                   double tolerance) {
    const Values actual = fetch(rows);
    for (size_t i = 0; i < actual.host.size(); ++i) {
      const double wanted = expected(i / rows.width, i % rows.width);
      ASSERT_NEAR(actual.host[i], wanted, tolerance * (1 + std::abs(wanted)))
          << "row " << i / rows.width << ", column " << i % rows.width << " of " << rows.width;
    }
  }

  static double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
  static double silu(double x) { return x * sigmoid(x); }

  std::unique_ptr<Device> device = GetParam().make();
  std::mt19937 random{testing::UnitTest::GetInstance()->current_test_info()->line() + 0U};

 private:
  static constexpr size_t kGap = 3;

  std::unique_ptr<Device> twin_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

}  // namespace spillway
