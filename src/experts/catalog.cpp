#include "experts/catalog.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace spillway {

ReadLayout StoredExpert::layout() const {
  return ReadLayout(std::array{gate.codes, gate.scales, gate.global_scale, up.codes, up.scales,
                               up.global_scale, down.codes, down.scales, down.global_scale});
}

ExpertWeights StoredExpert::in(const ReadLayout& layout, const uint8_t* memory) const {
  const auto at = [&](const ByteRange& part) { return memory + layout.offset_of(part); };
  const auto matrix = [&](const StoredMatrix& stored) {
    return Matrix{stored.format, at(stored.codes), at(stored.scales), at(stored.global_scale)};
  };
  return {matrix(gate), matrix(up), matrix(down), limit};
}

size_t ExpertCatalog::add_layer(std::span<const StoredExpert> experts) {
  require(layers() == 0 || experts.size() == experts_per_layer(), "layers differ in experts");
  size_t slot_bytes = 0;
  for (const StoredExpert& expert : experts) {
    slot_bytes = std::max(slot_bytes, expert.layout().bytes() + kMatrixSlack);
  }
  slot_bytes = round_up(slot_bytes, kReadAlignment);

  // Alignment alone makes layers of one encoding differ by a few blocks.
  const size_t tolerance = ReadLayout::kMaxRanges * kReadAlignment;
  auto similar = std::ranges::find_if(classes_, [&](const SizeClass& other) {
    return slot_bytes <= other.slot_bytes + tolerance && other.slot_bytes <= slot_bytes + tolerance;
  });
  if (similar == classes_.end()) similar = classes_.insert(similar, {0, id(layers(), 0)});
  similar->slot_bytes = std::max(similar->slot_bytes, slot_bytes);

  layer_classes_.push_back(similar - classes_.begin());
  experts_.insert(experts_.end(), experts.begin(), experts.end());
  return layers() - 1;
}

uint64_t ExpertCatalog::stored_bytes(size_t first_layer) const {
  uint64_t total = 0;
  for (size_t i = id(first_layer, 0); i < size(); ++i) total += experts_[i].bytes();
  return total;
}

size_t ExpertCatalog::count_in_class(size_t size_class, size_t first_layer) const {
  const auto classes = std::span(layer_classes_).subspan(first_layer);
  return std::ranges::count(classes, size_class) * experts_per_layer();
}

}  // namespace spillway
