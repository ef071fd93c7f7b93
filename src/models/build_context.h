#pragma once

#include <cstddef>
#include <optional>

#include "experts/catalog.h"
#include "models/config.h"
#include "models/weights.h"
#include "models/workspace.h"
#include "state/state_layout.h"

namespace spillway {

// Some consecutive layers of a model.
struct LayerRange {
  size_t first = 0;
  std::optional<size_t> end;  // without one, they are the last, and the head follows them
  bool draft_head = false;    // follows that, if the checkpoint has one
};

// What layers are built from, and where they declare what they need. Nothing is read yet.
struct BuildContext {
  const Config& config;
  LayerRange layers;  // those to build
  const Device& device;
  Weights& weights;
  StateLayout& state;
  ExpertCatalog& experts;
  BatchShape& shape;
  KvType kv = KvType::kFloat;
};

}  // namespace spillway
