#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "formats/encoding.h"

namespace spillway {

// A safetensors dtype or a ggml type, whether or not it can be computed with.
struct TensorType {
  std::string_view name;
  size_t block_values = 0;  // 0: the size is unknown
  size_t block_bytes = 0;
  std::optional<Encoding> encoding;
};

constexpr TensorType supported_type(std::string_view name, Encoding encoding) {
  return {name, info(encoding).block_values, info(encoding).block_bytes, encoding};
}

// Any shape, folded into a stack of matrices. Dimensions that it lacks are 1.
struct Shape {
  uint64_t stack = 1;
  uint64_t rows = 1;
  uint64_t cols = 1;

  // `dimensions` has the outermost first. Nothing if they are too large for any file.
  static std::optional<Shape> fold(std::span<const uint64_t> dimensions);

  uint64_t values() const { return stack * rows * cols; }
  bool operator==(const Shape&) const = default;
};

struct Tensor {
  const TensorType* type = nullptr;
  Shape shape;
  ByteRange bytes;
  size_t rank = 0;  // how many dimensions the file gives it
};

// Every tensor of a model, by name. There can be a quarter of a million, and most look-ups are for
// a sibling that is absent. Few of those get past a filter on how names end, and the hash table is
// a flat one in which a miss reads one cache line.
class TensorTable {
 public:
  struct Entry {
    std::string_view name;
    Tensor tensor;
  };

  // Adds the tensor and returns null, or returns the one that already has the name.
  Tensor* add(std::string_view name, const Tensor& tensor);
  const Tensor* find(std::string_view name) const;
  size_t size() const { return entries_.size(); }
  // In the order of the files' headers.
  const std::deque<Entry>& entries() const { return entries_; }

 private:
  struct Slot {
    size_t hash = 0;
    Entry* entry = nullptr;
  };

  // The slot that has `name`, or else the free one where it belongs.
  size_t locate(std::string_view name, size_t hash) const;
  void grow();
  size_t ending_of(std::string_view name) const;

  std::pmr::monotonic_buffer_resource names_;
  std::deque<Entry> entries_;
  std::bitset<4096> endings_;
  std::vector<Slot> slots_ = std::vector<Slot>(64);  // a power of two, at most half of them used
};

}  // namespace spillway
