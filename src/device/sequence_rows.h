#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "device/operands.h"

namespace spillway {

// The rows of a call that are consecutive tokens of one sequence, and where its state is.
struct SequenceRows {
  size_t first_row = 0;
  size_t count = 0;        // at least 1
  size_t position = 0;     // of the first
  KvPages pages;           // for an operation that has a KV cache
  float* state = nullptr;  // for one that has recurrent state

  size_t end_row() const { return first_row + count; }
  size_t end_position() const { return position + count; }
  size_t position_of(size_t row) const { return position + (row - first_row); }
  Rows of(Rows rows) const { return rows.slice(first_row, count); }
};

// Different sequences, in the order of their rows. A row that belongs to none is left alone.
using SequenceBatch = std::span<const SequenceRows>;

inline std::array<SequenceRows, 1> one_sequence(size_t count, size_t position, KvPages pages = {}) {
  return {{{0, count, position, pages}}};
}

inline std::array<SequenceRows, 1> one_sequence(size_t count, float* state) {
  return {{{.count = count, .state = state}}};
}

}  // namespace spillway
