#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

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

  Values fetch(Rows rows) {
    std::vector<float> host(rows.count * rows.width);
    device->download(rows.data, std::as_writable_bytes(std::span(host)));
    return {std::move(host), rows};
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
  std::vector<std::unique_ptr<Buffer>> buffers_;
};

}  // namespace spillway
