#pragma once

#include <cstddef>

namespace spillway {

// A view of F32 activations in a device's memory, usually one row per token.
struct Rows {
  float* data = nullptr;
  size_t count = 0;
  size_t width = 0;
  size_t stride = 0;

  static constexpr Rows dense(float* data, size_t count, size_t width) {
    return {data, count, width, width};
  }

  constexpr float* row(size_t index) const { return data + index * stride; }
  constexpr Rows slice(size_t first, size_t rows) const {
    return {row(first), rows, width, stride};
  }
  constexpr Rows columns(size_t first, size_t columns) const {
    return {data + first, count, columns, stride};
  }
  // Dense rows seen as one row per head.
  constexpr Rows heads(size_t head_width) const {
    return dense(data, count * (width / head_width), head_width);
  }
};

}  // namespace spillway
