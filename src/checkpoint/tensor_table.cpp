#include "checkpoint/tensor_table.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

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
  if (2 * entries_.size() == slots_.size()) grow();
  const size_t hash = std::hash<std::string_view>()(name);
  Slot& slot = slots_[locate(name, hash)];
  if (slot.entry != nullptr) return &slot.entry->tensor;

  char* copy = static_cast<char*>(names_.allocate(name.size() + 1, 1));
  std::ranges::copy(name, copy);
  entries_.push_back({{copy, name.size()}, tensor});
  endings_.set(ending_of(name));
  slot = {hash, &entries_.back()};
  return nullptr;
}

const Tensor* TensorTable::find(std::string_view name) const {
  if (!endings_[ending_of(name)]) return nullptr;
  const Entry* entry = slots_[locate(name, std::hash<std::string_view>()(name))].entry;
  return entry == nullptr ? nullptr : &entry->tensor;
}

size_t TensorTable::locate(std::string_view name, size_t hash) const {
  for (size_t probe = hash;; ++probe) {
    const size_t index = probe & (slots_.size() - 1);
    const Slot& slot = slots_[index];
    if (slot.entry == nullptr || (slot.hash == hash && slot.entry->name == name)) return index;
  }
}

size_t TensorTable::ending_of(std::string_view name) const {
  constexpr size_t kLetters = 8;  // enough to tell .qweight from .weight
  return std::hash<std::string_view>()(name.substr(minus(name.size(), kLetters))) % endings_.size();
}

void TensorTable::grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  for (const Slot& slot : old) {
    if (slot.entry != nullptr) slots_[locate(slot.entry->name, slot.hash)] = slot;
  }
}

}  // namespace spillway
