#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/stored_matrix.h"
#include "device/operands.h"
#include "experts/io/read.h"

namespace spillway {

// Counts through the experts of each routed layer in turn.
using ExpertId = uint32_t;

struct StoredExpert {
  StoredMatrix gate;
  StoredMatrix up;
  StoredMatrix down;
  float limit = kNoLimit;  // as in ExpertWeights

  uint64_t bytes() const { return gate.bytes() + up.bytes() + down.bytes(); }
  ReadLayout layout() const;
  // The expert, where `memory` holds what a read of its `layout` gives.
  ExpertWeights in(const ReadLayout& layout, const uint8_t* memory) const;
};

// Where every routed expert of a model lies on disk.
class ExpertCatalog {
 public:
  // Layers whose experts take slots of about one size.
  struct SizeClass {
    size_t slot_bytes = 0;
    ExpertId example = 0;
  };

  // Returns the layer's index among the routed ones. All have the same number of experts.
  size_t add_layer(std::span<const StoredExpert> experts);

  // The layers that are added from now on belong to a draft head, and do not run in every batch.
  void end_main_layers() { main_layers_ = layers(); }

  size_t size() const { return experts_.size(); }
  size_t layers() const { return layer_classes_.size(); }
  size_t main_layers() const { return main_layers_.value_or(layers()); }
  size_t experts_per_layer() const { return layers() == 0 ? 0 : size() / layers(); }
  ExpertId id(size_t layer, size_t expert) const {
    return static_cast<ExpertId>(layer * experts_per_layer() + expert);
  }
  const StoredExpert& operator[](ExpertId id) const { return experts_[id]; }
  size_t layer_of(ExpertId id) const { return id / experts_per_layer(); }
  // The width of every expert's input and output.
  size_t hidden() const { return size() == 0 ? 0 : experts_.front().down.format.rows; }
  uint64_t stored_bytes(size_t first_layer = 0) const;

  std::span<const SizeClass> size_classes() const { return classes_; }
  size_t size_class_of(ExpertId id) const { return layer_classes_[layer_of(id)]; }
  size_t count_in_class(size_t size_class, size_t first_layer) const;

 private:
  std::vector<StoredExpert> experts_;
  std::vector<SizeClass> classes_;
  std::vector<size_t> layer_classes_;
  std::optional<size_t> main_layers_;
};

}  // namespace spillway
