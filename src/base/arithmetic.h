#pragma once

#include <cstddef>

namespace spillway {

constexpr size_t ceil_div(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t round_up(size_t value, size_t unit) { return ceil_div(value, unit) * unit; }
constexpr size_t round_down(size_t value, size_t unit) { return value / unit * unit; }
// Stops at 0.
constexpr size_t minus(size_t from, size_t amount) { return from > amount ? from - amount : 0; }

// How many pieces, from `least` to `most`, to allocate together so that rounding the allocation up
// to whole units wastes little.
constexpr size_t pieces_to_fill(size_t piece, size_t unit, size_t least, size_t most) {
  size_t count = least;
  while (count < most && 32 * (round_up(count * piece, unit) - count * piece) > count * piece) {
    ++count;
  }
  return count;
}

}  // namespace spillway
