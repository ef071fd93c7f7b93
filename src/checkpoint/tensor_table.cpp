#include "checkpoint/tensor_table.h"

#include <algorithm>

namespace spillway {

std::optional<Shape> Shape::fold(std::span<const uint64_t> dimensions) {
  // Far above any real tensor, and low enough that its size in bytes cannot overflow.
  constexpr uint64_t kMaxValues = uint64_t{1} << 48;
  uint64_t room = kMaxValues;
  Shape shape;
  for (const uint64_t dimension : dimensions) {
    if (dimension > room) return std::nullopt;
    room /= std::max<uint64_t>(dimension, 1);
    shape = {shape.stack * shape.rows, shape.cols, dimension};
  }
  return shape;
}

Tensor* TensorTable::add(std::string_view name, const Tensor& tensor) {
  char* copy = static_cast<char*>(arena_.allocate(name.size() + 1, 1));
  std::ranges::copy(name, copy);
  const auto [entry, added] = tensors_.try_emplace({copy, name.size()}, tensor);
  return added ? nullptr : &entry->second;
}

const Tensor* TensorTable::find(std::string_view name) const {
  const auto entry = tensors_.find(name);
  return entry == tensors_.end() ? nullptr : &entry->second;
}

}  // namespace spillway
