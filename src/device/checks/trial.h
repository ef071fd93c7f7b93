#pragma once

#include <algorithm>
#include <functional>
#include <random>
#include <vector>

#include "base/arithmetic.h"
#include "base/byte_size.h"
#include "device/device.h"
#include "formats/random_matrix.h"

namespace spillway::checks {

inline constexpr size_t kMemoryBytes = 4 * kMiB;

// One check on one device. The same calls give the same data on each.
class Trial {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): both devices must get the same numbers
  Trial(Device& on, const Buffer& memory) : device(on), memory_(memory.data()) {}

  template <typename T>
  T* place(const std::vector<T>& values) {
    uint8_t* at = memory_ + used_;
    used_ = round_up(used_ + values.size() * sizeof(T) + kMatrixSlack, 256);
    require(used_ <= kMemoryBytes, "find_disagreement: a check needs too much memory");
    if (!values.empty()) device.upload(std::as_bytes(std::span(values)), at);
    return reinterpret_cast<T*>(at);
  }

  Rows filled(size_t count, size_t width, float value) {
    return Rows::dense(place(std::vector(count * width, value)), count, width);
  }

  Rows uniform(size_t count, size_t width, float low = -2, float high = 2) {
    std::vector<float> values(count * width);
    std::uniform_real_distribution<float> distribution(low, high);
    std::ranges::generate(values, [&] { return distribution(random_); });
    return Rows::dense(place(values), count, width);
  }

  // Whole multiples of `unit` that reach 127 in every 32, which no device has to round.
  Rows exact(size_t count, size_t width, float unit) {
    std::vector<float> values(count * width);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = unit * (i % 32 == 0 ? 127 : static_cast<float>(random_() % 255) - 127);
    }
    return Rows::dense(place(values), count, width);
  }

  Matrix matrix(const MatrixFormat& format) {
    const RandomMatrix parts = random_matrix(format, random_);
    return {format, place(parts.codes), place(parts.scales), place(parts.global_scale)};
  }

  std::vector<Route> routes(size_t count, size_t rows) {
    std::vector<Route> all(count);
    std::uniform_real_distribution<float> weight;
    for (Route& route : all) route = {0, static_cast<uint32_t>(random_() % rows), weight(random_)};
    return all;
  }

  // Pages full of NaNs.
  std::vector<uint8_t*> pages(size_t count, size_t bytes) {
    std::vector<uint8_t*> all(count);
    const std::vector<uint8_t> nans(bytes, 0xFF);
    for (uint8_t*& page : all) page = place(nans);
    return all;
  }

  // Of dense rows.
  std::vector<float> fetch(Rows rows) const {
    std::vector<float> values(rows.count * rows.width);
    device.download(rows.data, std::as_writable_bytes(std::span(values)));
    return values;
  }

  Device& device;

 private:
  uint8_t* memory_;
  size_t used_ = 0;
  std::mt19937 random_;
};

// Cuts the rows as a conversation would: a prompt, then a few tokens, then one.
inline void in_steps(size_t rows, const std::function<void(size_t first, size_t count)>& run) {
  run(0, rows - 4);
  run(rows - 4, 3);
  run(rows - 1, 1);
}

}  // namespace spillway::checks
